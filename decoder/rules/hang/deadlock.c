/* Cycles in the wait graph. */
#include "decoder/rules/detectors.h"

enum { MOST_STEPS = 6 };

struct deadlock {
    ptrdiff_t steps, keys, pairs, teardowns; /* how many of the steps are at each kind of sync point */
    bool is_one_comm, may_finish;
    const struct rank *free_rank; /* whose main thread is not on the cycle, or NULL */
};

/* `next` is named as these ranks call it, which for a pair is the other end's call. */
static void describe_step(struct description *out, const struct step *step) {
    const struct sync_point *point = step->sync_point, *next = step->next;
    const char *who = ranks_text(step->ranks), *wait = for_ranks(step->ranks, "waits", "wait");
    bool is_other_end = next->op && next->op->member->rank != step->ranks[0];
    const char *own = is_other_end ? owed_text(next) : sync_point_text(next), *where = format("in %s", own);
    if (next->kind == WAIT_KEY)
        where = format(point->kind == WAIT_KEY ? "for '%s'" : "for store key '%s'", next->wait->text);
    if (point->kind == WAIT_KEY)
        add_evidence(out, "%s may be the one to set store key '%s', and %s %s", who, point->wait->text, wait,
                     where);
    else if (step->enqueued && next->kind != WAIT_KEY)
        add_evidence(out, "%s queued %s behind %s", who, owed_text(point), own);
    else
        add_evidence(out, "%s cannot come to %s: %s %s %s", who, owed_text(point),
                     for_ranks(step->ranks, "it", "they"), wait, where);
}

/* Returns its kind. */
static const char *describe_cause(const struct deadlock *deadlock, bool has_python, struct description *out) {
    if (deadlock->keys == deadlock->steps) {
        out->cause = "Each of these ranks waits for a store key, so none of them is left to set one.";
        add_advice(out, "set each key before any rank waits for it, and check that both sides name it alike");
        return "keys";
    }
    if (deadlock->keys) {
        out->cause =
            "The store key is set only after the collective, or by nobody. Who should set it cannot be seen.";
        add_advice(out, "set the key before the collective, at the lines shown");
        return "key-and-call";
    }
    if (deadlock->pairs == deadlock->steps) {
        out->cause = "Each rank waits for its own transfer before it starts the one that its peer needs.";
        add_advice(out, "let one side send first and the other receive first, or issue them together with %s",
                   has_python ? "dist.batch_isend_irecv" : "ncclGroupStart and ncclGroupEnd");
        return "transfers";
    }
    out->cause = format("The ranks %s in different orders.",
                        deadlock->is_one_comm ? "make their calls on this communicator" : "use these groups");
    add_advice(out, "make these calls in the same order on every rank, at the lines shown");
    return "order";
}

static void describe(const struct finding *finding, struct description *out) {
    const struct deadlock *deadlock = finding->lead->details;
    const struct blocker *cycle = finding->lead->blocker;
    json_t *points = json_array();
    out->summary = ranks_verb(finding->suspects, "waits for itself", "wait for each other");
    for (ptrdiff_t i = 0; i < min64(deadlock->steps, MOST_STEPS); i++) {
        describe_step(out, &cycle->steps[i]);
        json_array_append_new(points, json_sync_point(cycle->steps[i].sync_point));
    }
    if (deadlock->steps > MOST_STEPS)
        add_evidence(out, "and %td more such steps", deadlock->steps - MOST_STEPS);
    if (deadlock->free_rank)
        add_evidence(out, "the main thread of %s is not on the cycle, and may yet send",
                     rank_text(deadlock->free_rank));
    add_details(out, describe_cause(deadlock, cycle->longest->process->has_python, out), "{si so}", "steps",
                (int)deadlock->steps, "sync_points", points);
}

/* Such a cycle need not last the stall time. In any other, a second thread may yet come to the rescue. */
static bool holds_only_main_threads(const struct blocker *cycle) {
    FOR_EACH_PTR (step, cycle->steps)
        FOR_EACH (rank, step->ranks)
            FOR_EACH (member, rank->members)
                if (!step->enqueued && member->issuer != rank->process->identity.pid)
                    return false;
    return true;
}

static const struct wait *main_wait(const struct process *process) {
    const struct wait *found = NULL;
    FOR_EACH_PTR (wait, process->waits)
        if (wait->thread == process->identity.pid)
            found = wait;
    return found;
}

/* Whether another thread than the main one waits there for a message. */
static bool is_listening(const struct sync_point *point) {
    const struct process *process = point->wait->process;
    return point->wait != main_wait(process) && !point->wait->polled && point->op &&
           point->op->operation == OP_RECV && point->op->member->issuer != process->identity.pid;
}

static bool has_free_main_thread(const struct process *process) {
    enum doing doing = activity_of(process, process->identity.pid).doing;
    return main_wait(process) || (doing != DOING_LOCK && doing != DOING_UNSEEN);
}

/* A listener's thread waits for as long as no message is due. That is a deadlock only if the main thread,
 * which could send one, waits too: for that thread, or on the cycle. */
static const struct rank *find_free_rank(const struct blocker *cycle, struct rank **ranks) {
    enum { LISTENS = 1, WAITS_OTHERWISE = 2 };
    struct table roles = {0}; /* by process */
    FOR_EACH_PTR (step, cycle->steps)
        if (step->sync_point->wait) {
            uintptr_t key = (uintptr_t)step->sync_point->wait->process;
            unsigned role = is_listening(step->sync_point) ? LISTENS : WAITS_OTHERWISE;
            table_set(&roles, key, table_number(&roles, key) | role);
        }
    FOR_EACH (rank, ranks)
        if (table_number(&roles, (uintptr_t)rank->process) == LISTENS && has_free_main_thread(rank->process))
            return rank;
    return NULL;
}

static struct deadlock count_steps(const struct blocker *cycle) {
    struct deadlock deadlock = {.steps = arrlen(cycle->steps), .is_one_comm = true};
    FOR_EACH_PTR (step, cycle->steps) {
        const struct sync_point *point = step->sync_point;
        deadlock.keys += point->kind == WAIT_KEY;
        deadlock.pairs += point->op && is_pairwise(point->op->operation);
        deadlock.teardowns += point->kind == WAIT_TEARDOWN;
        deadlock.is_one_comm &= point->comm == cycle->sync_point->comm;
        deadlock.may_finish |= point->op && point->completion != COMPLETION_CANNOT_FINISH;
    }
    return deadlock;
}

void detect_deadlocks(const struct analysis *analysis, struct candidate **found) {
    FOR_EACH_PTR (cycle, analysis->graph.blockers) {
        if (cycle->kind != BLOCKER_CYCLE)
            continue;
        struct deadlock deadlock = count_steps(cycle);
        bool is_proved = cycle->proven && !deadlock.may_finish && holds_only_main_threads(cycle) &&
                         wait_ns(cycle->longest) >= min64(SHORTEST_WAIT, cycle->longest->process->stall_ns);
        if (deadlock.teardowns == deadlock.steps || !(cycle->overdue || is_proved))
            continue;
        struct candidate *candidate = PROPOSE(found, .code = CODE_DEADLOCK, .suspects = cycle_ranks(cycle),
                                              .describe = describe, .blocker = cycle);
        deadlock.free_rank = find_free_rank(cycle, candidate->suspects);
        candidate->details = duplicate(&deadlock, sizeof deadlock);
        candidate->doubts = (cycle->proven ? 0 : DOUBT_GUESSED_LINK) |
                            (deadlock.may_finish ? DOUBT_MAY_FINISH : 0) |
                            (deadlock.free_rank ? DOUBT_RIVAL_CAUSES : 0);
    }
}
