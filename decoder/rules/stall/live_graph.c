/* Explains a teardown that waits for a CUDA graph: NCCL keeps a communicator while any graph holds it. */
#include "decoder/rules/verdict.h"
#include "decoder/rules/words.h"

#include <inttypes.h>

static const struct comm_graphs_fields *live_graphs(const struct member *member) {
    FOR_EACH_FACT (fact, member->process, KIND_COMM_GRAPHS)
        if (FACT(comm_graphs, fact)->comm == member->id && FACT(comm_graphs, fact)->graphs > 0)
            return FACT(comm_graphs, fact);
    return NULL;
}

static bool is_held(const struct member *member) {
    FOR_EACH_PTR (wait, member->process->waits)
        if (wait->kind == WAIT_TEARDOWN && wait->member == member)
            return live_graphs(member);
    return false;
}

/* The communicator of a teardown that waits for no rank and for no work, or NULL. */
static const struct comm *stuck_teardown(const struct root *root) {
    if (root->kind == ROOT_WAIT && root->wait->kind == WAIT_TEARDOWN)
        return root->wait->member->comm;
    return root->kind == ROOT_STALL && root->sync_point->kind == WAIT_TEARDOWN ? root->sync_point->comm
                                                                               : NULL;
}

static bool explain(struct finding *finding, const struct comm *comm) {
    struct rank **holders = NULL;
    const struct member *first = NULL;
    FOR_EACH (member, comm->members)
        if (is_held(member)) {
            arrput(holders, member->rank);
            first = first ?: member;
        }
    if (!first)
        return false;
    const struct comm_graphs_fields *graphs = live_graphs(first);
    finding->suspects = holders;
    finding->summary =
        format("%s cannot destroy %s while a CUDA graph still uses it", ranks_text(holders), comm->name);
    finding->cause = "NCCL waits until every graph that captured the communicator has been destroyed.";
    finding_say(finding, "%s has %" PRId64 " live graph%s with operations on it, as captured at %s",
                rank_text(first->rank), graphs->graphs, graphs->graphs == 1 ? "" : "s",
                stack_place(process_stack(first->process, graphs->site)));
    finding_advise(
        finding,
        first->process->has_python
            ? "call reset() on each torch.cuda.CUDAGraph, or delete it, before destroy_process_group()"
            : "call cudaGraphExecDestroy and cudaGraphDestroy before destroying the communicator");
    return true;
}

static bool waits_for_absent_rank(const struct verdict *verdict) {
    FOR_EACH_PTR (root, verdict->graph.roots)
        if (root->explained && !stuck_teardown(root))
            return true;
    return false;
}

static void apply(struct verdict *verdict) {
    FOR_EACH (finding, verdict->findings)
        if (equal(finding->code->name, "teardown-stall") && !waits_for_absent_rank(verdict))
            FOR_EACH_PTR (root, verdict->graph.roots)
                if (root->explained && explain(finding, stuck_teardown(root)))
                    return;
}

static const struct rule live_graph = {ORDER_ABSENCE + 1, apply};
REGISTER(rules, live_graph);
