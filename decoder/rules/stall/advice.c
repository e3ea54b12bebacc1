/* The cheapest tests that tell the causes of a stall apart. */
#include "decoder/rules/stall/stall.h"
#include "decoder/rules/words.h"

#define BEFORE_COMMAND "before the job's command, on every host: export "

enum { MOST_INTERFACES = 4 };

static const struct {
    const char *variable, *value, *outcome, *cause;
} tests[] = {
    [TRANSPORT_P2P] =
        {"NCCL_P2P_DISABLE", "1", "if it then runs, peer access is at fault",
         "Peer access between the GPUs is advertised and does not work. The driver, the IOMMU and "
         "PCIe ACS are the usual causes."},
    [TRANSPORT_SHM] = {"NCCL_SHM_DISABLE", "1", "if it then runs, shared host memory is at fault",
                       "Data does not pass through the host memory that the GPUs share."},
    [TRANSPORT_SOCKET] = {.cause =
                              "NCCL chose an interface on which small packets pass and data does not, or "
                              "the MTUs disagree."},
    [TRANSPORT_IB] =
        {"NCCL_IB_DISABLE", "1", "if it then runs, InfiniBand or RoCE is at fault",
         "InfiniBand or RoCE connects and carries no data: a wrong adapter or GID, or GPUDirect RDMA."},
    [TRANSPORT_PLUGIN] = {"NCCL_NET", "Socket",
                          "if it then runs, the network plugin or its fabric is at fault",
                          "The network plugin connects and carries no data."},
};

bool comm_has_finished_any(const struct comm *comm) {
    FOR_EACH (member, comm->members)
        if (member->finished_any || member_standing(member).finished_any)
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

static const char *interfaces_of(const struct process *process) {
    char *text = NULL;
    int count = 0;
    FOR_EACH_FACT (fact, process, KIND_HOST_FACT) {
        const char *name = record_text(&fact->record, 0), *addresses = record_text(&fact->record, 1);
        if (starts_with(name, "net.") && ends_with(name, ".addresses") && strchr(addresses, '.') &&
            !equal(name, "net.lo.addresses") && count++ < MOST_INTERFACES)
            append(&text, "%s%s (%.*s)", text ? ", " : "",
                   shell_word(format("%.*s", (int)(strrchr(name, '.') - name) - 4, name + 4)),
                   (int)strcspn(addresses, " "), addresses);
    }
    return text;
}

void advise_on_interfaces(struct finding *finding, const struct comm *comm) {
    const struct process *process = comm->members[0]->process;
    const char *variable = !comm->backend->uses_gpu ? "GLOO_SOCKET_IFNAME" : "NCCL_SOCKET_IFNAME";
    const char *interfaces = interfaces_of(process);
    finding_advise(finding, "set %s to the interface that joins the hosts%s", variable,
                   interfaces ? format("; %s has %s", shell_word(process->identity.host), interfaces) : "");
}

static void advise_tests(struct finding *finding, const struct comm *comm, unsigned transports) {
    for (enum transport transport = TRANSPORT_P2P; transport <= TRANSPORT_PLUGIN; transport++) {
        if (!(transports >> transport & 1))
            continue;
        if (transport == TRANSPORT_SOCKET)
            advise_on_interfaces(finding, comm);
        else
            finding_advise(finding, BEFORE_COMMAND "%s=%s  # %s", tests[transport].variable,
                           tests[transport].value, tests[transport].outcome);
    }
}

/* What the world's other communicators have carried data over. */
static struct connection *proven_connections(const struct comm *stalled) {
    struct connection *proven = NULL;
    FOR_EACH (comm, stalled->world->comms)
        if (comm != stalled && comm->backend->uses_gpu && comm_has_finished_any(comm))
            FOR_EACH (member, comm->members)
                member_connections(member, &proven);
    return proven;
}

void advise_on_first_use(struct finding *finding, const struct comm *comm,
                         const struct connection *connections) {
    const struct connection *proven = proven_connections(comm);
    unsigned used = connections ? transports_in(connections) : likely_transports(comm);
    unsigned left = used & ~transports_in(proven) ?: used;
    if (proven)
        finding_say(finding, "other communicators have finished operations over %s",
                    connections_text(proven));
    if (connections && !(left & (left - 1)))
        finding->cause = tests[__builtin_ctz(left)].cause;
    else if (connections)
        finding->cause = "One of these transports connects and carries no data.";
    advise_tests(finding, comm, left);
    if (left & (1U << TRANSPORT_P2P | 1U << TRANSPORT_SHM))
        finding_advise(finding, "on %s, to try each pair of GPUs: ranktrace doctor",
                       shell_word(comm->members[0]->process->identity.host));
}

void advise_on_later_use(struct finding *finding, const struct comm *comm,
                         const struct connection *connections) {
    finding->cause = "A link that worked has stopped carrying data.";
    finding_advise(finding, "on %s, look for a GPU or a link that failed: sudo dmesg -T | tail -50%s",
                   comm_spans_hosts(comm) ? "each member's host"
                                          : shell_word(comm->members[0]->process->identity.host),
                   transports_in(connections) >> TRANSPORT_IB & 1 ? "; ibstat" : "");
}
