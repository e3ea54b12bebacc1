#include "decoder/rules/startup/listen.h"

#include "decoder/rules/failure/nccl_error.h"
#include "decoder/rules/startup/interface.h"

enum { RAS_PORT = 28028 }; /* NCCL does without it */

bool stopped_the_process(const struct failure_set *set, const struct exit_info *exit,
                         const struct fact *failure) {
    const struct socket_fields *failed = FACT(socket, failure);
    int64_t ns = failure->record.time_ns;
    FOR_EACH_FACT (fact, exit->process, KIND_LISTEN)
        if (!FACT(socket, fact)->error && fact->record.time_ns > ns)
            return false;
    FOR_EACH_FACT (fact, exit->process, KIND_CONNECTED)
        if (!FACT(socket, fact)->error && fact->record.time_ns > ns &&
            FACT(socket, fact)->port == failed->port)
            return false;
    const struct fact *error = lasting_nccl_error(set, exit);
    return error ? error->first_ns >= ns && error->first_ns - ns < SAME_CALL
                 : exit_follows_closely(exit, ns, failed->site);
}

static void describe_call(struct description *out, const struct fact *fact) {
    add_evidence(out, "%s to %s failed: %s", kind_info(fact->record.kind)->name,
                 endpoint_text(fact_text(fact, 0), FACT(socket, fact)->port),
                 errno_text(FACT(socket, fact)->error));
}

/* The details are the process of the job that holds the port, or NULL. */
static void describe_taken_port(const struct failure *failure, struct description *out) {
    const struct process *process = failure->process, *holder = failure->details;
    int64_t port = FACT(socket, failure->fact)->port;
    const char *other = format("%" PRId64, port % 65535 + 1);
    out->summary = format("could not listen on port %" PRId64 ", which is in use", port);
    add_details(out, holder ? "own-job" : "other-program", "{sI}", "port", (json_int_t)port);
    describe_call(out, failure->fact);
    if (holder)
        add_evidence(out, "%s was listening there already",
                     holder == process ? "the same process" : process_title(holder));
    out->cause =
        holder ? "The job opens that port twice, as when two processes both take themselves for rank 0."
               : "Another job on that host uses the port, or a process of an earlier run is still alive.";
    add_advice(out, "on %s, see what holds it: ss -ltnp 'sport = :%" PRId64 "'", host_word(process), port);
    if (process->role == ROLE_LAUNCHER)
        add_advice(out, "or give the launcher another port on every host: torchrun --master-port %s ...",
                   other);
    else
        add_advice(out, "or use another port for every rank; %s", export_advice("MASTER_PORT", other));
}

static void describe_foreign_address(const struct failure *failure, struct description *out) {
    const char *address = fact_text(failure->fact, 0), *name = name_that_gave(failure->process, address);
    out->summary = format("could not listen on %s, which is not an address of that host", address);
    add_details(out, "foreign-address", "{so}", "address", json_text(address));
    describe_call(out, failure->fact);
    if (name) {
        add_evidence(out, "the address is what the name '%s' resolves to", name);
        out->cause = "/etc/hosts or DNS holds an old address for that name.";
    }
    advise_interface(out, failure->process, NULL, host_name_backend());
}

/* A port in use says more than `found`, which may be NULL. */
static const struct fact *fatal_attempt(const struct failure_set *set, const struct exit_info *exit,
                                        unsigned kind, const struct fact *found) {
    FOR_EACH_FACT (fact, exit->process, kind) {
        const struct socket_fields *socket = FACT(socket, fact);
        if ((socket->error == EADDRINUSE || (socket->error == EADDRNOTAVAIL && !found)) &&
            socket->port != RAS_PORT && stopped_the_process(set, exit, fact))
            found = fact;
    }
    return found;
}

struct failure *examine_listen(struct failure_set *set, const struct exit_info *exit) {
    const struct process *process = exit->process;
    const struct fact *fact =
        fatal_attempt(set, exit, KIND_LISTEN, fatal_attempt(set, exit, KIND_BIND, NULL));
    if (!fact)
        return NULL;
    const struct socket_fields *socket = FACT(socket, fact);
    struct failure *failure = NEW_FAILURE(exit, .code = CODE_PORT_IN_USE, .ns = fact->record.time_ns,
                                          .stack = process_stack(process, socket->site), .fact = fact,
                                          .describe = describe_taken_port, .is_local = true);
    if (socket->error == EADDRNOTAVAIL) {
        bool has_name = name_that_gave(process, fact_text(fact, 0));
        failure->code = has_name ? CODE_NAME_RESOLUTION : CODE_BAD_INTERFACE;
        failure->describe = describe_foreign_address;
    }
    FOR_EACH_PTR (listener, network_listeners(&set->network, socket->port))
        if (same_network(listener->process, process) && listener->since_ns < fact->record.time_ns)
            failure->details = listener->process;
    return failure;
}
