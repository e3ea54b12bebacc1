#include "decoder/rules/startup/connect_text.h"

#include "decoder/rules/words.h"

#include <errno.h>
#include <inttypes.h>

static void describe_wrong_interface(struct description *out, const struct process *process,
                                     const struct dial *dial) {
    const struct process *owner = dial->listener.process;
    const char *address = dial->listener.address;
    const struct fact *interface = interface_with(owner, address), *lookup = own_name_lookup(owner);
    out->summary = format("listened only on %s%s, which other hosts cannot reach", address,
                          interface ? format(" (%s)", interface_name(interface)) : "");
    if (dial->to_master) {
        add_evidence(out, "the interfaces on %s are %s", owner->identity.host, interfaces_text(owner));
        add_advice(out, "make %s listen on %s, or on all addresses", process_title(owner),
                   shell_word(dial->address));
        return;
    }
    if (lookup && (FACT(socket, lookup)->error || equal(record_text(&lookup->record, 1), address)))
        out->cause = format(
            "The name of its host, '%s', %s, so it chose that address.", record_text(&lookup->record, 0),
            FACT(socket, lookup)->error ? "does not resolve" : "resolves to that address there");
    advise_interface(out, owner, process, dial->backend);
}

static void advise_address(struct description *out, const struct process *process, const struct dial *dial) {
    const struct fact *interface = interface_towards(dial->listener.process, process);
    if (interface)
        add_advice(out, "on %s, %s", host_word(process),
                   export_advice("MASTER_ADDR", interface_address(interface)));
}

static void describe_blocked(struct description *out, const struct process *process,
                             const struct dial *dial) {
    if (dial->error == ENETUNREACH || dial->error == EHOSTUNREACH)
        out->cause = "There is no route between the two hosts, or a firewall rejects the connection.";
    else if (dial->is_unanswered)
        out->cause = "A firewall drops the connection, or the route between the two hosts is broken.";
    else
        out->cause = "A firewall rejects the connection.";
    if (dial->has_better_way)
        advise_address(out, process, dial);
    add_advice(out, "on %s: ip route get %s; on both hosts, see the firewall: sudo nft list ruleset",
               host_word(process), shell_word(dial->address));
    add_advice(out, "%s use ports of their own choosing too, so allow all TCP between the job's hosts",
               backends_text(" and "));
}

static void describe_fault(struct description *out, const struct process *process, const struct dial *dial) {
    const char *name = name_that_gave(process, dial->address);
    switch (dial->fault) {
    case DIAL_NO_LISTENER:
        out->cause =
            "The address or the port is wrong, or the process that should listen there has not started.";
        add_advice(out, "on the host with the address %s: ss -ltnp 'sport = :%" PRId64 "'",
                   shell_word(dial->address), dial->port);
        break;
    case DIAL_WRONG_PORT:
        out->cause = "The ranks were given different ports.";
        add_advice(out, "for every rank, %s",
                   export_advice("MASTER_PORT", format("%d", dial->listener.port)));
        break;
    case DIAL_WRONG_HOST:
        out->cause = format("%s%s is not the listener's host, as seen from %s.", dial->address,
                            name ? format(", which '%s' resolves to,", name) : "", process->identity.host);
        advise_address(out, process, dial);
        break;
    case DIAL_WRONG_INTERFACE:
        describe_wrong_interface(out, process, dial);
        break;
    case DIAL_TOO_EARLY:
        out->cause = "It gave up before that listener was there.";
        add_advice(out, "start the ranks closer together, or raise the rendezvous timeout");
        break;
    case DIAL_TOO_LATE:
        out->cause = "The listener had closed by then.";
        break;
    case DIAL_BLOCKED:
        describe_blocked(out, process, dial);
    }
}

void describe_dial(const struct failure *failure, struct description *out) {
    static const char *const kinds[] = {"no-listener", "wrong-port", "wrong-host", "unreachable-address",
                                        "too-early",   "too-late",   "blocked"};
    const struct dial *dial = failure->details;
    const struct listener *listener = &dial->listener;
    const char *endpoint = endpoint_text(dial->address, dial->port);
    int64_t attempts = FACT(socket, failure->fact)->attempts;
    out->summary = format("could not connect to %s", endpoint);
    add_details(out, kinds[dial->fault], "{so sI}", "address", json_text(dial->address), "port",
                (json_int_t)dial->port);
    add_evidence(out, "%s on %s dialled %s%s: %s", process_title(failure->process),
                 failure->process->identity.host, endpoint,
                 attempts > 1 ? format(" at least %" PRId64 " times", attempts) : "",
                 dial->is_unanswered ? "no answer" : errno_text(dial->error));
    if (dial->fault == DIAL_NO_LISTENER || dial->fault == DIAL_WRONG_PORT)
        add_evidence(out, "no traced process listens on port %" PRId64, dial->port);
    if (listener->process)
        add_evidence(out, "%s listens on %s, on %s", process_title(listener->process),
                     endpoint_text(listener->address, listener->port), listener->process->identity.host);
    describe_fault(out, failure->process, dial);
}
