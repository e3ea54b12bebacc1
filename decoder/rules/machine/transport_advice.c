#include "decoder/rules/machine/transport_advice.h"

#include "decoder/analysis/markers.h"
#include "decoder/rules/words.h"

enum { MOST_INTERFACES = 4 };

static const struct {
    const char *variable, *value, *culprit, *cause;
} tests[] = {
    [TRANSPORT_P2P] = {"NCCL_P2P_DISABLE", "1", "peer access",
                       "Peer access between the GPUs is advertised and does not work. The driver, the IOMMU "
                       "and PCIe ACS are the usual causes."},
    [TRANSPORT_SHM] = {"NCCL_SHM_DISABLE", "1", "shared host memory",
                       "Data does not pass through the host memory that the GPUs share."},
    [TRANSPORT_SOCKET] =
        {.cause =
             "NCCL chose an interface on which small packets pass and data does not, or the MTUs disagree."},
    [TRANSPORT_IB] =
        {"NCCL_IB_DISABLE", "1", "InfiniBand or RoCE",
         "InfiniBand or RoCE connects and carries no data: a wrong adapter or GID, or GPUDirect RDMA."},
    [TRANSPORT_PLUGIN] = {"NCCL_NET", "Socket", "the network plugin or its fabric",
                          "The network plugin connects and carries no data."},
};

bool comm_has_finished_any(const struct comm *comm) {
    FOR_EACH (member, comm->members)
        if (member->finished_any || gpu_progress_of(member).finished_any)
            return true;
    return false;
}

bool comm_spans_hosts(const struct comm *comm) {
    FOR_EACH (member, comm->members)
        if (!same_host(member->process, comm->members[0]->process))
            return true;
    return false;
}

/* A bit for each. */
static unsigned transports_in(const struct connection *connections) {
    unsigned transports = 0;
    FOR_EACH_PTR (connection, connections)
        transports |= 1U << connection->transport;
    return transports;
}

static bool is_disabled(const struct comm *comm, enum transport transport) {
    return equal(process_variable(comm->members[0]->process, tests[transport].variable),
                 tests[transport].value);
}

/* Where NCCL's choice was not seen. */
static unsigned likely_transports(const struct comm *comm) {
    unsigned within = 1U << (is_disabled(comm, TRANSPORT_P2P) ? TRANSPORT_SHM : TRANSPORT_P2P);
    unsigned between = 1U << (is_disabled(comm, TRANSPORT_IB) ? TRANSPORT_SOCKET : TRANSPORT_IB);
    return comm_spans_hosts(comm) ? within | between : within;
}

static void advise_on_interfaces(struct description *out, const struct comm *comm) {
    const struct process *process = comm->members[0]->process;
    char *text = format("set %s to the interface that joins the hosts", comm->backend->interface_variable);
    int count = 0;
    FOR_EACH_FACT (fact, process, KIND_HOST_FACT) {
        const char *name = record_text(&fact->record, 0), *addresses = record_text(&fact->record, 1);
        if (!starts_with(name, "net.") || !ends_with(name, ".addresses") || !strchr(addresses, '.') ||
            equal(name, "net.lo.addresses") || count == MOST_INTERFACES)
            continue;
        name += strlen("net.");
        append(&text, "%s%s (%.*s)", count++ ? ", " : format("; %s has ", host_word(process)),
               shell_word(format("%.*s", (int)(strlen(name) - strlen(".addresses")), name)),
               (int)strcspn(addresses, " "), addresses);
    }
    arrput(out->advice, text);
}

/* What the world's other communicators have carried data over. */
static struct connection *proven_connections(const struct comm *stalled) {
    struct connection *proven = NULL;
    FOR_EACH (comm, stalled->world->comms)
        if (comm != stalled && comm_has_finished_any(comm))
            FOR_EACH (member, comm->members)
                member_connections(member, &proven);
    return proven;
}

static void advise_on_first_use(struct description *out, const struct comm *comm,
                                const struct connection *connections) {
    const struct connection *proven = proven_connections(comm);
    unsigned used = connections ? transports_in(connections) : likely_transports(comm);
    unsigned untried = used & ~transports_in(proven) ?: used;
    if (proven)
        add_evidence(out, "other communicators have finished operations over %s", connections_text(proven));
    if (connections)
        out->cause = __builtin_popcount(untried) == 1
                         ? tests[__builtin_ctz(untried)].cause
                         : "One of these transports connects and carries no data.";
    for (size_t transport = 0; transport < COUNT(tests); transport++) {
        if (!(untried & 1U << transport))
            continue;
        if (transport == TRANSPORT_SOCKET)
            advise_on_interfaces(out, comm);
        else
            add_advice(
                out,
                "before the job's command, on every host: export %s=%s  # if it then runs, %s is at fault",
                tests[transport].variable, tests[transport].value, tests[transport].culprit);
    }
    if (untried & (1U << TRANSPORT_P2P | 1U << TRANSPORT_SHM))
        add_advice(out, "on %s, to try each pair of GPUs: ranktrace doctor",
                   host_word(comm->members[0]->process));
}

void advise_on_transports(struct description *out, const struct sync_point *point,
                          const struct connection *connections) {
    const struct comm *comm = point->comm;
    out->cause = "Data does not move between the members.";
    if (point->kind != WAIT_WORK && comm_spans_hosts(comm)) {
        out->cause = "The members cannot all reach each other on the interface that was chosen.";
        advise_on_interfaces(out, comm);
    } else if (comm_has_finished_any(comm)) {
        out->cause = "A link that worked has stopped carrying data.";
        add_advice(out, "on %s, look for a GPU or a link that failed: sudo dmesg -T | tail -50%s",
                   comm_spans_hosts(comm) ? "each member's host" : host_word(comm->members[0]->process),
                   transports_in(connections) & 1U << TRANSPORT_IB ? "; ibstat" : "");
    } else if (comm->backend->uses_gpu) {
        advise_on_first_use(out, comm, connections);
    } else {
        advise_on_interfaces(out, comm);
    }
}
