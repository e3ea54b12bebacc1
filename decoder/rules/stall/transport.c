/* An operation or a creation that every member has come to, and that does not end. */
#include "decoder/rules/verdict.h"
#include "decoder/rules/words.h"

static const struct code transport_stall = {
    "transport-stall", "Every member made the same call, and it does not finish",
    "The program did its part: all members enqueued the operation, with matching arguments. So data is not\n"
    "moving between the GPUs, or a GPU is stuck in earlier work, which looks the same from the host.\n\n"
    "If the communicator never finished anything, all its members are suspects, and the cause is in the "
    "set-up:\n"
    "peer access that is advertised and does not work (try NCCL_P2P_DISABLE=1), or a network that NCCL "
    "chose\n"
    "and cannot use (set NCCL_SOCKET_IFNAME, or try NCCL_IB_DISABLE=1). If it worked and then stopped, look "
    "for\n"
    "a link or a GPU that failed, in `dmesg` on the members' hosts."};
REGISTER(codes, transport_stall);

static void report(struct verdict *verdict, struct root *root) {
    const struct comm *comm = root->meeting->comm;
    bool ever_finished = false, one_host = true;
    FOR (member, comm->members) {
        ever_finished |= member->finished_any;
        one_host &= same_host(member->process, comm->members[0]->process);
    }
    struct finding *finding = verdict_add(
        verdict, &transport_stall, LIKELY,
        format("every member has reached %s, and it does not finish", meeting_text(root->meeting)));
    FOR (member, ever_finished ? NULL : comm->members)
        arrput(finding->suspects, member->rank);
    finding_say(finding, "%s %s", comm->name,
                ever_finished ? "has finished operations before" : "has never finished an operation");
    finding->cause =
        "Data does not move between the members. A GPU that is stuck in earlier work would look the same.";
    if (ever_finished || comm->is_gloo)
        finding_advise(finding,
                       "on each member's host, look for a GPU or a link that failed: dmesg -T | tail");
    else
        finding_advise(finding, one_host ? "before the job's command: export NCCL_P2P_DISABLE=1"
                                         : "before the job's command: export NCCL_IB_DISABLE=1");
    finding_explains(finding, root);
}

static void apply(struct verdict *verdict) {
    EACH (root, verdict->graph.roots)
        if (root->kind == ROOT_STALL && !root->explained && root->overdue && root->meeting->comm &&
            root->meeting->comm->joinable &&
            (!root->wait || wait_ns(root->wait) >= root->wait->process->stall_ns / 2 || root->wait->gave_up ||
             root->wait == root->longest) &&
            !verdict_has_error(verdict))
            report(verdict, root);
}

static const struct rule stalls = {ORDER_STALL, apply};
REGISTER(rules, stalls);
