/* Connections that were never made: each is held against the listeners of the whole run. */
#include "decoder/rules/failure/trouble.h"

#include <errno.h>
#include <inttypes.h>

/* A connect that failed or was never answered. */
struct dial {
    const struct process *process;
    const struct fact *fact;
    const char *address;
    int64_t port, error, since_ns;
    bool to_master, had_got_through;
};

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
static bool got_through_lately(const struct ending *ending, const struct fact *failure) {
    int64_t since_ns = failure->record.time_ns;
    if (!ending_gave_up(ending))
        since_ns = min64(since_ns, ending->ns - ending->process->stall_ns);
    return got_through_since(ending->process, failure, since_ns);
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
static bool holds_it_up(struct scene *scene, const struct ending *ending, const struct fact *fact) {
    const struct process *process = ending->process;
    const struct socket_fields *socket = FACT(socket, fact);
    if (!socket->error || got_through_lately(ending, fact))
        return false;
    int64_t since_ns = failing_since(process, fact);
    if (since_ns > ending->ns || !keeps_failing(ending, fact, since_ns))
        return false;
    if (is_to_master(process, fact))
        return true;
    const struct wait *wait = wait_around(process, fact);
    if (wait && wait->thread == fact->record.thread)
        return true;
    /* NCCL's RAS thread dials too, whatever the job is doing, and redials a peer that has died. No wait for
     * the GPU depends on a connect. */
    const struct fact *error = lasting_nccl_error(scene, ending);
    bool waits_for_gpu = wait && kind_info(wait->call)->library == LIBRARY_CUDA;
    return network_listeners(&scene->network, socket->port) &&
           ((wait && !waits_for_gpu && wait->kind != WAIT_TEARDOWN && wait->since_ns <= since_ns) ||
            (error && since_ns <= error->first_ns) ||
            (ending_follows(ending, fact->record.time_ns, socket->site) &&
             fact->record.thread == process->identity.pid));
}

/* An error says more than silence, and a host without IPv6 always fails that address first. */
static int weight(const struct fact *fact) {
    int64_t error = FACT(socket, fact)->error;
    bool is_ipv6 = strchr(record_text(&fact->record, 0), ':');
    return 2 * (error != EINPROGRESS && error != EINTR) + !is_ipv6;
}

static struct dial find_dial(struct scene *scene, const struct ending *ending) {
    const struct fact *best = NULL;
    FOR_EACH_FACT (fact, ending->process, KIND_CONNECTED)
        if (holds_it_up(scene, ending, fact) && (!best || weight(fact) > weight(best)))
            best = fact;
    if (!best)
        return (struct dial){0};
    return (struct dial){ending->process,
                         best,
                         record_text(&best->record, 0),
                         FACT(socket, best)->port,
                         FACT(socket, best)->error,
                         failing_since(ending->process, best),
                         is_to_master(ending->process, best),
                         got_through_since(ending->process, best, INT64_MIN)};
}

static bool is_unanswered(const struct dial *dial) {
    return dial->error == EINPROGRESS || dial->error == EINTR || dial->error == ETIMEDOUT;
}

static void say_listener(struct trouble *trouble, const struct listener *listener) {
    trouble_say(trouble, "%s listens on %s, on %s", process_title(listener->process),
                endpoint_text(listener->address, listener->port), listener->process->identity.host);
}

static void blame_interface(struct trouble *trouble, const struct dial *dial,
                            const struct listener *listener) {
    struct process *owner = listener->process;
    const struct fact *interface = interface_with(owner, listener->address), *lookup = own_name_lookup(owner);
    const struct stack *stack = process_stack(dial->process, FACT(socket, dial->fact)->site);
    const struct wait *wait = wait_around(dial->process, dial->fact);
    bool is_nccl = wait && wait->member ? wait->member->origin != ORIGIN_GLOO
                   : wait               ? kind_info(wait->call)->library != LIBRARY_GLOO
                                        : stack_find(stack, FRAME_NCCL) != NULL;
    trouble->code = &code_bad_interface;
    trouble->blamed = owner;
    trouble->what = format("listened only on %s%s, which other hosts cannot reach", listener->address,
                           interface ? format(" (%s)", interface_name(interface)) : "");
    trouble->stack = NULL;
    if (lookup && !dial->to_master &&
        (FACT(socket, lookup)->error || equal(record_text(&lookup->record, 1), listener->address)))
        trouble->cause = format(
            "The name of its host, '%s', %s, so it chose that address.", record_text(&lookup->record, 0),
            FACT(socket, lookup)->error ? "does not resolve" : "resolves to that address there");
    if (!dial->to_master)
        return advise_interface(trouble, owner, dial->process,
                                is_nccl ? "NCCL_SOCKET_IFNAME" : "GLOO_SOCKET_IFNAME");
    trouble_say(trouble, "the interfaces on %s are %s", owner->identity.host, interfaces_text(owner));
    trouble_advise(trouble, "make %s listen on %s, or on all addresses", process_title(owner),
                   shell_word(dial->address));
}

static void advise_address(struct trouble *trouble, const struct dial *dial,
                           const struct listener *listener) {
    const struct fact *interface = interface_towards(listener->process, dial->process);
    if (interface)
        trouble_advise(trouble, "on %s, %s", shell_word(dial->process->identity.host),
                       export_advice("MASTER_ADDR", interface_address(interface)));
}

static void explain_blocked(struct trouble *trouble, const struct dial *dial,
                            const struct listener *listener) {
    const struct fact *better = interface_towards(listener->process, dial->process);
    const char *from = shell_word(dial->process->identity.host);
    bool has_better_way = better && !is_on_subnet(dial->process, dial->address) &&
                          is_on_subnet(dial->process, interface_address(better));
    if (has_better_way && !dial->to_master)
        return blame_interface(trouble, dial, listener);
    bool no_route = dial->error == ENETUNREACH || dial->error == EHOSTUNREACH;
    trouble->certainty = LIKELY;
    trouble->cause = no_route
                         ? "There is no route between the two hosts, or a firewall rejects the connection."
                     : is_unanswered(dial)
                         ? "A firewall drops the connection, or the route between the two hosts is broken."
                         : "A firewall rejects the connection.";
    if (has_better_way)
        advise_address(trouble, dial, listener);
    trouble_advise(trouble, "on %s: ip route get %s; on both hosts, see the firewall: sudo nft list ruleset",
                   from, shell_word(dial->address));
    trouble_advise(
        trouble,
        "NCCL and Gloo use ports of their own choosing too, so allow all TCP between the job's hosts");
}

static void explain_listener(struct trouble *trouble, const struct graph *graph, const struct dial *dial,
                             const struct listener *listener) {
    const struct process *process = dial->process;
    struct process *owner = listener->process;
    int64_t last_try = shared_time(process, dial->fact->record.time_ns);
    struct ending ending = ending_of(owner);
    say_listener(trouble, listener);
    if (network_reached_by(listener, process, dial->address)) {
        bool had_left = ending.kind != ENDING_NONE &&
                        shared_time(owner, ending.ns) < shared_time(process, dial->since_ns) + SECOND / 2;
        bool tears_down = false;
        bool is_out =
            graph_outage(graph, owner) == OUTAGE_SILENT ||
            (owner->liveness == LIVENESS_GONE && !owner->end.known && process->liveness == LIVENESS_ALIVE);
        FOR_EACH (member, owner->members)
            tears_down |= member->teardown_ns != NEVER || member->state == COMM_FAILED;
        if (shared_time(owner, listener->since_ns) > last_try && !is_unanswered(dial)) {
            trouble->cause = "It gave up before that listener was there.";
            trouble_advise(trouble, "start the ranks closer together, or raise the rendezvous timeout");
        } else if (is_out || (had_left && dial->had_got_through) ||
                   (dial->error == ECONNREFUSED && (had_left || tears_down))) {
            trouble->provocation = BY_PEER;
            trouble->provoker = trouble->far_end = owner;
            trouble->cause = "The listener had closed by then.";
        } else {
            explain_blocked(trouble, dial, listener);
        }
    } else if (address_leads_to(process, dial->address, owner) ||
               (!dial->to_master && interface_with(owner, dial->address)) ||
               (!dial->to_master && equal(listener->address, dial->address))) {
        blame_interface(trouble, dial, listener);
    } else {
        const char *name = name_that_gave(process, dial->address);
        trouble->cause =
            format("%s%s is not the listener's host, as seen from %s.", dial->address,
                   name ? format(", which '%s' resolves to,", name) : "", process->identity.host);
        trouble->certainty = LIKELY; /* it may be a gateway's address for that host */
        advise_address(trouble, dial, listener);
    }
}

/* The listener that was meant: on the host that was dialled, else with that very address, else any. */
static const struct listener *intended_listener(struct scene *scene, const struct dial *dial) {
    const struct listener *all = network_listeners(&scene->network, dial->port), *best = NULL;
    int best_fit = 0;
    FOR_EACH_PTR (listener, all) {
        int fit = network_reached_by(listener, dial->process, dial->address)          ? 4
                  : address_leads_to(dial->process, dial->address, listener->process) ? 3
                  : equal(listener->address, dial->address)                           ? 2
                                                                                      : dial->to_master;
        if (fit > best_fit)
            best = listener, best_fit = fit;
    }
    return best;
}

static const struct listener *store_listener(struct scene *scene, const struct process *process) {
    const struct process *master =
        process->world && process->world->size > 0 ? process->world->ranks[0]->process : NULL;
    const struct listener *all = master ? network_listeners(&scene->network, master_port(master)) : NULL;
    FOR_EACH_PTR (listener, all)
        if (listener->process == master || descends_from(master, listener->process))
            return listener;
    return NULL;
}

static void explain_no_listener(struct trouble *trouble, struct scene *scene, const struct dial *dial) {
    const struct listener *store = dial->to_master ? store_listener(scene, dial->process) : NULL;
    trouble_say(trouble, "no traced process listens on port %" PRId64, dial->port);
    if (store) {
        say_listener(trouble, store);
        trouble->cause = "The ranks were given different ports.";
        trouble_advise(trouble, "for every rank, %s",
                       export_advice("MASTER_PORT", format("%d", store->port)));
        return;
    }
    /* Whoever should listen is missing, late or dead, and other rules know more about that. */
    const struct world *world = dial->process->world;
    bool is_master = world && world->size > 0 && world->ranks[0]->process == dial->process;
    if (world && !is_master && dial->error != ENETUNREACH)
        trouble->provocation = BY_HANG;
    trouble->follows_any = true;
    trouble->certainty = LIKELY;
    trouble->cause =
        "The address or the port is wrong, or the process that should listen there has not started.";
    trouble_advise(trouble, "on the host with the address %s: ss -ltnp 'sport = :%" PRId64 "'",
                   shell_word(dial->address), dial->port);
}

struct trouble *examine_connect(struct scene *scene, const struct ending *ending) {
    struct dial dial = find_dial(scene, ending);
    if (!dial.fact)
        return NULL;
    const struct socket_fields *socket = FACT(socket, dial.fact);
    const char *endpoint = endpoint_text(dial.address, dial.port);
    const struct listener *listener = intended_listener(scene, &dial);
    /* It is still trying, and the listener has only just come. */
    if (listener && ending->kind == ENDING_NONE &&
        shared_time(dial.process, ending->ns) - shared_time(listener->process, listener->since_ns) <
            dial.process->stall_ns)
        return NULL;
    struct trouble *trouble =
        trouble_new(&code_connect_failed, dial.since_ns, process_stack(dial.process, socket->site),
                    "could not connect to %s", endpoint);
    trouble_say(trouble, "%s on %s dialled %s%s: %s", process_title(dial.process),
                dial.process->identity.host, endpoint,
                socket->attempts > 1 ? format(" at least %" PRId64 " times", socket->attempts) : "",
                is_unanswered(&dial) ? "no answer" : errno_text(dial.error));
    trouble->is_local = true;
    if (listener)
        explain_listener(trouble, &scene->verdict->graph, &dial, listener);
    else
        explain_no_listener(trouble, scene, &dial);
    return trouble;
}
