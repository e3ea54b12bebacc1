#include "decoder/rules/startup/connect.h"

#include "decoder/rules/failure/nccl_error.h"
#include "decoder/rules/startup/connect_text.h"

#include <errno.h>

/* ---- Which connect holds the process up ---- */

static int64_t master_port(const struct process *process) {
    return strtol(process_variable(process, "MASTER_PORT") ?: "0", NULL, 10);
}

static bool got_through_since(const struct process *process, const struct fact *failure, int64_t ns) {
    FOR_EACH_FACT (fact, process, KIND_CONNECTED)
        if (!FACT(socket, fact)->error && FACT(socket, fact)->port == FACT(socket, failure)->port &&
            fact->record.time_ns >= ns)
            return true;
    return false;
}

/* NCCL dials a peer many times, so the latest attempt may simply be under way. */
static bool got_through_lately(const struct exit_info *exit, const struct fact *failure) {
    int64_t since_ns = failure->record.time_ns;
    if (!exit_gave_up(exit))
        since_ns = min64(since_ns, exit->ns - exit->process->stall_ns);
    return got_through_since(exit->process, failure, since_ns);
}

/* One fact stands for all attempts with its answer, and every connect begins unanswered. So after a success
 * only the latest attempt is known to belong to the failure. */
static int64_t failing_since(const struct process *process, const struct fact *failure) {
    return got_through_since(process, failure, failure->first_ns) ? failure->record.time_ns
                                                                  : failure->first_ns;
}

/* The wait that a connect made at this time would be part of. */
static const struct wait *wait_around(const struct process *process, const struct fact *fact) {
    FOR_EACH_PTR (wait, process->waits)
        if (wait->since_ns <= fact->record.time_ns && fact->record.time_ns <= wait->until_ns &&
            (wait->thread == fact->record.thread || wait->kind != WAIT_STORE))
            return wait;
    return NULL;
}

static bool is_to_master(const struct process *process, const struct fact *fact) {
    const struct wait *wait = wait_around(process, fact);
    return FACT(socket, fact)->port == master_port(process) || (wait && wait->kind == WAIT_STORE);
}

/* Programs also dial loggers and licence servers, and do without them. */
static bool holds_it_up(struct failure_set *set, const struct exit_info *exit, const struct fact *fact) {
    const struct process *process = exit->process;
    const struct socket_fields *socket = FACT(socket, fact);
    if (!socket->error || got_through_lately(exit, fact))
        return false;
    int64_t since_ns = failing_since(process, fact);
    if (since_ns > exit->ns || !keeps_failing(exit, fact, since_ns))
        return false;
    const struct wait *wait = wait_around(process, fact);
    if (is_to_master(process, fact) || (wait && wait->thread == fact->record.thread))
        return true;
    /* NCCL's RAS thread dials too, whatever the job is doing, and redials a peer that has died. No wait for
     * the GPU depends on a connect. */
    const struct fact *error = lasting_nccl_error(set, exit);
    bool waits_for_it = wait && kind_info(wait->call)->library != LIBRARY_CUDA &&
                        wait->kind != WAIT_TEARDOWN && wait->since_ns <= since_ns;
    return network_listeners(&set->network, socket->port) &&
           (waits_for_it || (error && since_ns <= error->first_ns) ||
            (exit_follows(exit, fact->record.time_ns, socket->site) &&
             fact->record.thread == process->identity.pid));
}

/* An error says more than silence, and a host without IPv6 always fails that address first. */
static int weight(const struct fact *fact) {
    int64_t error = FACT(socket, fact)->error;
    bool is_ipv6 = strchr(record_text(&fact->record, 0), ':');
    return 2 * (error != EINPROGRESS && error != EINTR) + !is_ipv6;
}

/* ---- Why it fails ---- */

static int fit_of(const struct listener *listener, const struct process *process, const struct dial *dial) {
    if (network_reached_by(listener, process, dial->address))
        return 4;
    if (address_leads_to(process, dial->address, listener->process))
        return 3;
    return equal(listener->address, dial->address) ? 2 : dial->to_master;
}

/* The listener that was meant: on the host that was dialled, else with that very address, else any store. */
static struct listener intended_listener(struct failure_set *set, const struct process *process,
                                         const struct dial *dial) {
    struct listener best = {0};
    FOR_EACH_PTR (listener, network_listeners(&set->network, dial->port))
        if (fit_of(listener, process, dial) > (best.process ? fit_of(&best, process, dial) : 0))
            best = *listener;
    return best;
}

static struct listener store_listener(struct failure_set *set, const struct process *process) {
    const struct process *master = first_rank_of(process);
    if (master)
        FOR_EACH_PTR (listener, network_listeners(&set->network, master_port(master)))
            if (listener->process == master || descends_from(master, listener->process))
                return *listener;
    return (struct listener){0};
}

static bool had_closed(const struct failure_set *set, const struct failure *failure,
                       const struct dial *dial) {
    const struct process *process = failure->process;
    struct process *owner = dial->listener.process;
    struct exit_info exit = exit_info_of(owner);
    if (graph_outage(&set->analysis->graph, owner) == OUTAGE_SILENT ||
        (owner->liveness == LIVENESS_GONE && !owner->end.known && process->liveness == LIVENESS_ALIVE))
        return true;
    bool had_left =
        exit.kind != EXIT_NONE && shared_time(owner, exit.ns) < failure_onset(failure) + SAME_CALL / 2;
    bool tears_down = false;
    FOR_EACH (member, owner->members)
        tears_down |= member->teardown_ns != NEVER || member->state == COMM_FAILED;
    return (had_left && got_through_since(process, failure->fact, INT64_MIN)) ||
           (dial->error == ECONNREFUSED && (had_left || tears_down));
}

static enum dial_fault fault_with_listener(const struct failure_set *set, const struct failure *failure,
                                           struct dial *dial) {
    const struct process *process = failure->process, *owner = dial->listener.process;
    if (!network_reached_by(&dial->listener, process, dial->address)) {
        bool is_owners = interface_with(owner, dial->address) || equal(dial->listener.address, dial->address);
        return address_leads_to(process, dial->address, owner) || (is_owners && !dial->to_master)
                   ? DIAL_WRONG_INTERFACE
                   : DIAL_WRONG_HOST;
    }
    if (!dial->is_unanswered &&
        shared_time(owner, dial->listener.since_ns) > shared_time(process, failure->fact->record.time_ns))
        return DIAL_TOO_EARLY;
    if (had_closed(set, failure, dial))
        return DIAL_TOO_LATE;
    const struct fact *better = interface_towards(owner, process);
    dial->has_better_way =
        better && !is_on_subnet(process, dial->address) && is_on_subnet(process, interface_address(better));
    return dial->has_better_way && !dial->to_master ? DIAL_WRONG_INTERFACE : DIAL_BLOCKED;
}

static const struct backend *dialling_backend(const struct failure *failure) {
    const struct wait *wait = wait_around(failure->process, failure->fact);
    if (wait && wait->member)
        return wait->member->backend;
    if (wait)
        return backend_of_kind(wait->call) ?: backend_of_kind(KIND_INIT_RANK);
    return stack_find(failure->stack, FRAME_NCCL) ? backend_of_kind(KIND_INIT_RANK) : host_name_backend();
}

static void apply_fault(struct failure *failure, struct dial *dial) {
    const struct process *process = failure->process;
    if (dial->fault == DIAL_WRONG_INTERFACE) {
        dial->backend = dialling_backend(failure);
        failure->code = CODE_BAD_INTERFACE;
        failure->blamed = dial->listener.process;
        failure->stack = NULL;
    } else if (dial->fault == DIAL_TOO_LATE) {
        failure->caused_by = CAUSED_BY_PEER;
        failure->causing_process = failure->far_end = dial->listener.process;
    } else if (dial->fault == DIAL_NO_LISTENER) {
        /* Whoever should listen is missing, late or dead, and other detectors know more about that. */
        if (process->world && first_rank_of(process) != process && dial->error != ENETUNREACH)
            failure->caused_by = CAUSED_BY_HANG;
        failure->follows_any = true;
    }
    /* What looks like another host's address may be a gateway's for the right one. */
    if (dial->fault == DIAL_BLOCKED || dial->fault == DIAL_WRONG_HOST || dial->fault == DIAL_NO_LISTENER)
        failure->doubts = DOUBT_INFERRED;
}

struct failure *examine_connect(struct failure_set *set, const struct exit_info *exit) {
    const struct process *process = exit->process;
    const struct fact *fact = NULL;
    FOR_EACH_FACT (each, process, KIND_CONNECTED)
        if (holds_it_up(set, exit, each) && (!fact || weight(each) > weight(fact)))
            fact = each;
    if (!fact)
        return NULL;
    const struct socket_fields *socket = FACT(socket, fact);
    struct dial *dial = NEW(
        struct dial, .address = record_text(&fact->record, 0), .port = socket->port, .error = socket->error,
        .is_unanswered = socket->error == EINPROGRESS || socket->error == EINTR || socket->error == ETIMEDOUT,
        .to_master = is_to_master(process, fact));
    dial->listener = intended_listener(set, process, dial);
    const struct process *owner = dial->listener.process;
    if (owner && exit->kind == EXIT_NONE &&
        shared_time(process, exit->ns) - shared_time(owner, dial->listener.since_ns) < process->stall_ns)
        return NULL; /* it is still trying, and the listener has only just come */
    struct failure *failure =
        NEW_FAILURE(exit, .code = CODE_CONNECT_FAILED, .ns = failing_since(process, fact),
                    .stack = process_stack(process, socket->site), .fact = fact, .details = dial,
                    .describe = describe_dial, .is_local = true);
    if (owner) {
        dial->fault = fault_with_listener(set, failure, dial);
    } else {
        if (dial->to_master)
            dial->listener = store_listener(set, process);
        dial->fault = dial->listener.process ? DIAL_WRONG_PORT : DIAL_NO_LISTENER;
    }
    apply_fault(failure, dial);
    return failure;
}
