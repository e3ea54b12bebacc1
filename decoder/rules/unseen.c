/* Hangs inside calls of PyTorch that have no hook. */
#include "decoder/rules/activity.h"
#include "decoder/rules/words.h"

enum { MOST_DESCRIBED = 2 };

static bool is_unseen(const struct root *root) {
    return root->kind == ROOT_WAIT && root->wait->kind == WAIT_UNSEEN && !root->explained;
}

/* Says what they do, and returns whether one waits for input, as a server's front end does. */
static bool describe_free_ranks(struct finding *finding, struct rank **ranks) {
    bool takes_input = false;
    finding_say(finding, "%s %s for no other rank, as far as can be seen", ranks_text(ranks),
                for_ranks(ranks, "waits", "wait"));
    for (ptrdiff_t i = 0; i < arrlen(ranks); i++) {
        const struct process *process = ranks[i]->process;
        if (!process)
            continue;
        struct activity_report activity = activity_of(process, process->identity.pid);
        takes_input |= activity.doing == DOING_INPUT;
        if (i < MOST_DESCRIBED && activity.stack)
            finding_advise(finding, "look at what %s does at %s", rank_text(ranks[i]),
                           frame_place(activity.stack->user));
    }
    return takes_input;
}

static void report(struct verdict *verdict, const struct root *first) {
    struct finding *finding = verdict_add(verdict, &code_long_wait, POSSIBLE, NULL);
    struct rank **waiters = NULL, **free_ranks = NULL;
    FOR_EACH_PTR (root, verdict->graph.roots)
        if (is_unseen(root)) {
            arrput(waiters, root->rank);
            finding_explains(finding, root);
        }
    FOR_EACH (rank, first->rank->world->ranks)
        if (!verdict->graph.waiting[rank->index].wait)
            arrput(free_ranks, rank);
    finding->summary = format("%s %s in a call of PyTorch that cannot be seen into", ranks_text(waiters),
                              for_ranks(waiters, "waits", "wait"));
    finding->cause = "Whom that call waits for is not recorded, so no rank is named.";
    bool is_idle = free_ranks && describe_free_ranks(finding, free_ranks) && !first->longest->gave_up;
    if (!first->overdue || is_idle)
        finding->severity = SEVERITY_WARNING;
    if (!free_ranks && is_one_rank(waiters) && first->longest->process != first->wait->process) {
        finding->suspects = waiters;
        finding->cause = "The other ranks wait for it. It may be waiting for one of them in turn.";
    }
    if (first->wait->spins)
        finding_say(finding,
                    "only snapshots show this; the job may still be going on in calls that are not seen");
    finding_advise(
        finding, "compare the ranks' lines; for every thread's stack, add --stacks to `ranktrace diagnose`");
}

static void apply(struct verdict *verdict) {
    FOR_EACH_PTR (root, verdict->graph.roots)
        if (is_unseen(root) && (root->overdue || wait_ns(root->wait) >= root->wait->process->stall_ns) &&
            !verdict_has_error(verdict))
            return report(verdict, root);
}

/* Before the failures that nothing explains, since a timeout of such a wait is one. */
static const struct rule unseen_waits = {ORDER_STALL + 50, apply};
REGISTER(rules, unseen_waits);
