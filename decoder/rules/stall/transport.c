/* An operation or a creation that every member has come to, and that does not end. */
#include "decoder/rules/stall/stall.h"
#include "decoder/rules/words.h"

static const struct code transport_stall = {
    "transport-stall", "Every member made the same call, and it does not finish",
    "The program did its part: all members enqueued the operation, with matching arguments. So data is not\n"
    "moving between the GPUs, or a GPU is stuck in earlier work. Only RANKTRACE_MARKERS=1 tells those "
    "apart.\n\n"
    "If the communicator never finished anything, all its members are suspects, and the cause is in the\n"
    "set-up. The report names the transports that NCCL chose, and the variable that turns each off:\n"
    "NCCL_P2P_DISABLE=1 for peer access that is advertised and does not work, NCCL_IB_DISABLE=1 for a "
    "fabric.\n"
    "`ranktrace doctor` tries each pair of GPUs, and `ranktrace diff` compares with a run that worked.\n\n"
    "If it worked and then stopped, a link or a GPU has failed. Where sockets carry the data, the suspects "
    "are\n"
    "the ends of the connections on which TCP gets no answer. Otherwise no rank is blamed."};
REGISTER(codes, transport_stall);

static bool uses_sockets(const struct sync_point *sync_point, const struct connection *connections) {
    FOR_EACH_PTR (connection, connections)
        if (connection->transport == TRANSPORT_SOCKET)
            return true;
    return !sync_point->comm->backend->uses_gpu || sync_point->kind != WAIT_WORK;
}

/* Whether the markers show that no GPU is held up by other work. */
static bool gpus_are_cleared(const struct comm *comm) {
    FOR_EACH (member, comm->members) {
        struct standing standing = member_standing(member);
        if (standing.place == STANDING_UNKNOWN || standing.place == STANDING_BEFORE || standing.is_vague)
            return false;
    }
    return true;
}

static void consider_gpus(struct finding *finding, const struct comm *comm, bool worked) {
    if (gpus_are_cleared(comm)) {
        finding_say(finding, "markers: no GPU is stuck in earlier work");
        return;
    }
    finding->cause = format("%s A GPU that is stuck in earlier work would look the same.", finding->cause);
    if (worked && !process_fact(comm->members[0]->process, KIND_MARKER))
        finding_advise(
            finding, "to tell a stuck GPU from a link next time (experimental): export RANKTRACE_MARKERS=1");
}

static void explain(struct finding *finding, const struct sync_point *sync_point,
                    const struct connection *connections, bool worked) {
    const struct comm *comm = sync_point->comm;
    finding->cause = "Data does not move between the members.";
    if (sync_point->kind != WAIT_WORK && comm_spans_hosts(comm)) {
        finding->cause = "The members cannot all reach each other on the interface that was chosen.";
        advise_on_interfaces(finding, comm);
    } else if (worked) {
        advise_on_later_use(finding, comm, connections);
    } else if (!comm->backend->uses_gpu) {
        advise_on_interfaces(finding, comm);
    } else {
        advise_on_first_use(finding, comm, connections);
    }
    if (comm->backend->uses_gpu && sync_point->kind == WAIT_WORK)
        consider_gpus(finding, comm, worked);
}

static void report(struct verdict *verdict, struct root *root) {
    struct sync_point sync_point = *root->sync_point;
    const struct comm *comm = sync_point.comm;
    const struct connection *connections = comm_connections(comm);
    const struct stuck_link *links = stuck_links(comm);
    bool blames_links = links && uses_sockets(&sync_point, connections), worked = comm_has_finished_any(comm);
    if (sync_point.kind == WAIT_WORK && !blames_links && gpu_stall_report(verdict, root))
        return;
    if (sync_point.kind == WAIT_WORK)
        sync_point.op = markers_narrow(verdict, comm) ?: sync_point.op;
    struct finding *finding = verdict_add(
        verdict, &transport_stall, LIKELY,
        format("every member has reached %s, and it does not finish", sync_point_text(&sync_point)));
    if (sync_point.kind == WAIT_WORK)
        finding_say(finding, "%s %s", comm->name,
                    worked ? "has finished operations before" : "was never seen to finish an operation");
    if (connections)
        finding_say(finding, "NCCL chose %s", connections_text(connections));
    else if (comm->backend->uses_gpu)
        finding_say(finding, "its members are on %s; no transport was seen to connect",
                    comm_spans_hosts(comm) ? "several hosts" : "one host");
    links_say(finding, links);
    if (blames_links) {
        links_blame(finding, links, sync_point_text(&sync_point));
    } else {
        FOR_EACH (member, worked ? NULL : comm->members)
            arrput(finding->suspects, member->rank);
        explain(finding, &sync_point, connections, worked);
    }
    finding_explains(finding, root);
}

static bool is_stall(const struct root *root) {
    const struct wait *wait = root->wait;
    return root->kind == ROOT_STALL && !root->explained && root->overdue && root->sync_point->comm &&
           root->sync_point->comm->joinable &&
           (!wait || wait_ns(wait) >= wait->process->stall_ns / 2 || wait->gave_up || wait == root->longest);
}

static void apply(struct verdict *verdict) {
    FOR_EACH_PTR (root, verdict->graph.roots)
        if (is_stall(root) && !verdict_has_error(verdict))
            report(verdict, root);
}

static const struct rule stalls = {ORDER_STALL, apply};
REGISTER(rules, stalls);
