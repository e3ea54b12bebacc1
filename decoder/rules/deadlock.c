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
    bool only_pairs = true, one_comm = true, any_key = false;
    EACH (step, root->steps) {
        only_pairs &= step->meeting->op && is_pairwise(step->meeting->op->operation);
        one_comm &= step->meeting->comm == root->meeting->comm;
        any_key |= step->meeting->kind == WAIT_KEY;
    }
    if (any_key) {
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
    EACH (step, root->steps) {
        if (step->meeting->op && step->meeting->outlook != OUTLOOK_CANNOT_FINISH)
            return false;
        FOR (rank, step->enqueued ? NULL : step->ranks)
            FOR (member, rank->members)
                if (member->issuer != rank->process->identity.pid)
                    return false;
    }
    return root->firm && wait_ns(root->longest) >= least(SECOND, root->longest->process->stall_ns);
}

static bool only_tears_down(const struct root *root) {
    EACH (step, root->steps)
        if (step->meeting->kind != WAIT_TEARDOWN)
            return false;
    return true;
}

/* `next` is named as these ranks call it, which for a pair is the other end's call. */
static void say_step(struct finding *finding, const struct step *step) {
    const struct op *op = step->next->op;
    const char *who = ranks_text(step->ranks), *own = op && op->member->rank != step->ranks[0]
                                                          ? owed_text(step->next)
                                                          : meeting_text(step->next);
    if (step->meeting->kind == WAIT_KEY)
        finding_say(finding, "%s may be the one to set store key '%s', and %s in %s", who,
                    step->meeting->wait->text, for_ranks(step->ranks, "waits", "wait"), own);
    else if (step->enqueued)
        finding_say(finding, "%s queued %s behind %s", who, owed_text(step->meeting), own);
    else
        finding_say(finding, "%s cannot come to %s: %s in %s", who, owed_text(step->meeting),
                    for_ranks(step->ranks, "it waits", "they wait"), own);
}

/* A listener's thread waits for as long as no message is due. That is a deadlock only if the main thread,
 * which could send one, waits too: for that thread, or on the cycle. */
static bool has_free_main_thread(const struct root *root, const struct rank *rank) {
    const struct process *process = rank->process;
    const struct wait *own = NULL;
    EACH (wait, process->waits)
        if (wait->thread == process->identity.pid)
            own = wait;
    bool is_listening = false;
    EACH (step, root->steps) {
        const struct wait *wait = step->meeting->wait;
        if (!wait || wait->process != process)
            continue;
        if (wait == own || wait->polled || !step->meeting->op || step->meeting->op->operation != OP_RECV ||
            step->meeting->op->member->issuer == process->identity.pid)
            return false;
        is_listening = true;
    }
    if (!is_listening || own)
        return is_listening;
    enum doing doing = activity_of(process, process->identity.pid).doing;
    return doing != DOING_LOCK && doing != DOING_UNSEEN;
}

static void doubt_listeners(struct finding *finding, const struct root *root) {
    FOR (rank, finding->suspects)
        if (rank->process && has_free_main_thread(root, rank)) {
            finding->certainty = POSSIBLE;
            finding_say(finding, "the main thread of %s is not on the cycle, and may yet send",
                        rank_text(rank));
            return;
        }
}

static void report(struct verdict *verdict, struct root *root) {
    struct finding *finding = verdict_add(verdict, &deadlock, root->firm ? CERTAIN : LIKELY, NULL);
    EACH (step, root->steps) {
        FOR (rank, step->ranks)
            arrput(finding->suspects, rank);
        if (step->meeting->op && step->meeting->outlook != OUTLOOK_CANNOT_FINISH)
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
    EACH (root, verdict->graph.roots)
        if (root->kind == ROOT_CYCLE && !root->explained && !only_tears_down(root) &&
            (root->overdue || is_proved(root)))
            report(verdict, root);
}

static const struct rule cycles = {ORDER_DEADLOCK, apply};
REGISTER(rules, cycles);
