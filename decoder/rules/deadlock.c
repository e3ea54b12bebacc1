#include "decoder/rules/activity.h"
#include "decoder/rules/words.h"

static const struct code deadlock = {
    "deadlock", "Ranks wait for each other in a cycle",
    "Each rank on the cycle waits for something that another will do only after its own wait ends. The\n"
    "cycle may run through several communicators, streams, threads or store keys. The suspects are the "
    "ranks\n"
    "on it; the others only wait for those.\n\n"
    "Usual causes:\n"
    "  - Two ranks both receive first, or both send first. Let one side send first, or put the calls in one\n"
    "    group: batch_isend_irecv in PyTorch, ncclGroupStart and ncclGroupEnd in NCCL.\n"
    "  - Ranks use two groups in different orders. The order must be the same on all ranks that share them.\n"
    "  - One thread drives several GPUs and waits for the first before it has launched the others."};
REGISTER(codes, deadlock);

enum { MOST_STEPS = 6 };

static void advise(struct finding *finding, const struct root *root) {
    bool only_pairs = true, one_comm = true, any_key = false, only_keys = true;
    FOR_EACH_PTR (step, root->steps) {
        only_pairs &= step->sync_point->op && is_pairwise(step->sync_point->op->operation);
        one_comm &= step->sync_point->comm == root->sync_point->comm;
        any_key |= step->sync_point->kind == WAIT_KEY;
        only_keys &= step->sync_point->kind == WAIT_KEY;
    }
    if (only_keys) {
        finding->cause = "Each of these ranks waits for a store key, so none of them is left to set one.";
        finding_advise(finding,
                       "set each key before any rank waits for it, and check that both sides name it alike");
    } else if (any_key) {
        finding->cause =
            "The store key is set only after the collective, or by nobody. Who should set it cannot be seen.";
        finding_advise(finding, "set the key before the collective, at the lines shown");
    } else if (only_pairs) {
        finding->cause = "Each rank waits for its own transfer before it starts the one that its peer needs.";
        finding_advise(finding,
                       "let one side send first and the other receive first, or issue them together with %s",
                       root->longest->process->has_python ? "dist.batch_isend_irecv"
                                                          : "ncclGroupStart and ncclGroupEnd");
    } else {
        finding->cause = one_comm ? "The ranks make their calls on this communicator in different orders."
                                  : "The ranks use these groups in different orders.";
        finding_advise(finding, "make these calls in the same order on every rank, at the lines shown");
    }
}

/* Another thread may yet come to the rescue, and a send may yet finish alone. */
static bool is_proved(const struct root *root) {
    FOR_EACH_PTR (step, root->steps) {
        if (step->sync_point->op && step->sync_point->completion != COMPLETION_CANNOT_FINISH)
            return false;
        FOR_EACH (rank, step->enqueued ? NULL : step->ranks)
            FOR_EACH (member, rank->members)
                if (member->issuer != rank->process->identity.pid)
                    return false;
    }
    return root->firm && wait_ns(root->longest) >= min64(SECOND, root->longest->process->stall_ns);
}

static bool only_tears_down(const struct root *root) {
    FOR_EACH_PTR (step, root->steps)
        if (step->sync_point->kind != WAIT_TEARDOWN)
            return false;
    return true;
}

/* `next` is named as these ranks call it, which for a pair is the other end's call. */
static void say_step(struct finding *finding, const struct step *step) {
    const struct op *op = step->next->op;
    const char *who = ranks_text(step->ranks), *own = op && op->member->rank != step->ranks[0]
                                                          ? owed_text(step->next)
                                                          : sync_point_text(step->next);
    if (step->sync_point->kind == WAIT_KEY && step->next->kind == WAIT_KEY)
        finding_say(finding, "%s may be the one to set store key '%s', and %s for '%s'", who,
                    step->sync_point->wait->text, for_ranks(step->ranks, "waits", "wait"),
                    step->next->wait->text);
    else if (step->sync_point->kind == WAIT_KEY)
        finding_say(finding, "%s may be the one to set store key '%s', and %s in %s", who,
                    step->sync_point->wait->text, for_ranks(step->ranks, "waits", "wait"), own);
    else if (step->next->kind == WAIT_KEY)
        finding_say(finding, "%s cannot come to %s: %s for store key '%s'", who, owed_text(step->sync_point),
                    for_ranks(step->ranks, "it waits", "they wait"), step->next->wait->text);
    else if (step->enqueued)
        finding_say(finding, "%s queued %s behind %s", who, owed_text(step->sync_point), own);
    else
        finding_say(finding, "%s cannot come to %s: %s in %s", who, owed_text(step->sync_point),
                    for_ranks(step->ranks, "it waits", "they wait"), own);
}

static const struct wait *main_wait(const struct process *process) {
    const struct wait *found = NULL;
    FOR_EACH_PTR (wait, process->waits)
        if (wait->thread == process->identity.pid)
            found = wait;
    return found;
}

/* Whether another thread than the main one waits there for a message. */
static bool is_listeners(const struct sync_point *sync_point) {
    const struct process *process = sync_point->wait->process;
    return sync_point->wait != main_wait(process) && !sync_point->wait->polled && sync_point->op &&
           sync_point->op->operation == OP_RECV && sync_point->op->member->issuer != process->identity.pid;
}

static bool has_free_main_thread(const struct process *process) {
    if (main_wait(process))
        return true;
    enum doing doing = activity_of(process, process->identity.pid).doing;
    return doing != DOING_LOCK && doing != DOING_UNSEEN;
}

/* A listener's thread waits for as long as no message is due. That is a deadlock only if the main thread,
 * which could send one, waits too: for that thread, or on the cycle. */
static void doubt_listeners(struct finding *finding, const struct root *root) {
    enum { LISTENS = 1, WAITS_OTHERWISE = 2 };
    struct table parts = {0}; /* by process */
    FOR_EACH_PTR (step, root->steps) {
        uintptr_t key = step->sync_point->wait ? (uintptr_t)step->sync_point->wait->process : 0;
        if (key)
            table_set(&parts, key,
                      table_number(&parts, key) |
                          (is_listeners(step->sync_point) ? LISTENS : WAITS_OTHERWISE));
    }
    FOR_EACH (rank, finding->suspects)
        if (table_number(&parts, (uintptr_t)rank->process) == LISTENS &&
            has_free_main_thread(rank->process)) {
            finding->certainty = POSSIBLE;
            finding_say(finding, "the main thread of %s is not on the cycle, and may yet send",
                        rank_text(rank));
            break;
        }
    table_free(&parts);
}

static void report(struct verdict *verdict, struct root *root) {
    struct finding *finding = verdict_add(verdict, &deadlock, root->firm ? CERTAIN : LIKELY, NULL);
    FOR_EACH_PTR (step, root->steps) {
        FOR_EACH (rank, step->ranks)
            arrput(finding->suspects, rank);
        if (step->sync_point->op && step->sync_point->completion != COMPLETION_CANNOT_FINISH)
            finding->certainty = LIKELY;
        if (step - root->steps == MOST_STEPS)
            finding_say(finding, "and %td more such steps", arrlen(root->steps) - MOST_STEPS);
        if (step - root->steps < MOST_STEPS)
            say_step(finding, step);
    }
    finding->summary = format("%s %s", ranks_text(finding->suspects),
                              for_ranks(finding->suspects, "waits for itself", "wait for each other"));
    doubt_listeners(finding, root);
    advise(finding, root);
    finding_explains(finding, root);
}

static void apply(struct verdict *verdict) {
    FOR_EACH_PTR (root, verdict->graph.roots)
        if (root->kind == ROOT_CYCLE && !root->explained && !only_tears_down(root) &&
            (root->overdue || is_proved(root)))
            report(verdict, root);
}

static const struct rule cycles = {ORDER_DEADLOCK, apply};
REGISTER(rules, cycles);
