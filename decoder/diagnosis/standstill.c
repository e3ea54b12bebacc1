#include "decoder/diagnosis/standstill.h"

#include "decoder/rules/words.h"

struct activity_sign {
    int64_t ns; /* shared time */
    const char *text;
};

static int64_t lingering_ns(const struct process *process) {
    const struct fact *exception = process_fact(process, KIND_EXCEPTION);
    if (!exception || exception->record.time_ns < process->last_progress_ns)
        return 0;
    return process->last_seen_ns - exception->record.time_ns;
}

int64_t process_held_up_ns(const struct process *process) {
    int64_t longest = lingering_ns(process);
    FOR_EACH_PTR (wait, process->waits)
        if (!wait->is_background)
            longest = max64(longest, process->last_seen_ns - wait->since_ns);
    return longest;
}

static bool waits_overdue(const struct process *process, bool counts_given_up) {
    FOR_EACH_PTR (wait, process->waits)
        if (wait_is_overdue(wait) && (counts_given_up || !wait->gave_up))
            return true;
    return false;
}

static bool some_rank_hangs(const struct run *run) {
    FOR_EACH (rank, run->ranks) {
        const struct process *process = rank->process;
        if (process && process_is_live(process) &&
            (waits_overdue(process, true) || lingering_ns(process) >= process->stall_ns))
            return true;
    }
    return false;
}

static bool cannot_finish(const struct verdict *verdict) {
    if (verdict->findings[0]->certainty != CERTAIN)
        return false;
    FOR_EACH_PTR (blocker, verdict->analysis->graph.blockers) {
        const struct wait *wait = blocker->longest;
        if ((blocker->kind == BLOCKER_CYCLE || blocker->kind == BLOCKER_MISMATCH) && blocker->proven &&
            !wait->gave_up && !wait->spins && process_is_live(wait->process) &&
            wait_ns(wait) >= min64(wait->process->stall_ns, WAIT_IN_VAIN))
            return true;
    }
    return false;
}

/* ---- Who could end the waits ---- */

static void add_unless_waiting(bool *blockers, const struct rank *rank) {
    if (rank)
        blockers[rank->index] |= !rank->process || !waits_overdue(rank->process, false);
}

/* By rank->index. Where the blame is a guess, any rank that does not wait itself may be one. */
static bool *find_blockers(const struct verdict *verdict) {
    bool *blockers = allocate(arrlenu(verdict->run->ranks), sizeof *blockers);
    FOR_EACH (rank, verdict->run->ranks)
        if (verdict->findings[0]->certainty != CERTAIN ||
            (rank->process && (waits_overdue(rank->process, true) || lingering_ns(rank->process))))
            add_unless_waiting(blockers, rank);
    FOR_EACH (rank, verdict->findings[0]->suspects)
        add_unless_waiting(blockers, rank);
    FOR_EACH_PTR (blocker, verdict->analysis->graph.blockers) {
        if (!blocker->overdue)
            continue;
        if (blocker->kind == BLOCKER_RANK) /* even if another of its threads waits */
            blockers[blocker->rank->index] = true;
        add_unless_waiting(blockers, blocker->rank);
        if (blocker->kind == BLOCKER_STALL && blocker->sync_point->comm)
            FOR_EACH (member, blocker->sync_point->comm->members)
                add_unless_waiting(blockers, member->rank);
    }
    return blockers;
}

/* By rank->index. They cannot save the job, but may be saving a checkpoint. */
static bool *find_free_suspects(const struct verdict *verdict) {
    bool *is_free = allocate(arrlenu(verdict->run->ranks), sizeof *is_free);
    FOR_EACH (rank, verdict->findings[0]->suspects)
        is_free[rank->index] = !rank->process || !arrlen(rank->process->waits);
    return is_free;
}

/* Of a rank without a trace, only the `run` that started it can tell. */
static struct activity_sign last_sign_of_work(const struct rank *rank) {
    static const char *const texts[] = {[BUSY_WRITING] = "writing",
                                        [BUSY_READING] = "reading",
                                        [BUSY_WITH_MEMORY] = "computing",
                                        [BUSY_ON_GPU] = "using its GPU"};
    const struct process *process = rank->process ?: rank->launcher;
    struct activity_sign sign = {process->last_progress_ns, "issuing other operations"};
    FOR_EACH_FACT (fact, process, KIND_BUSY) {
        uint64_t activity = FACT(busy, fact)->activity;
        if (fact->record.time_ns > sign.ns)
            sign = (struct activity_sign){fact->record.time_ns,
                                          activity && activity < COUNT(texts) ? texts[activity] : "working"};
    }
    sign.ns = shared_time(process, sign.ns);
    return sign;
}

/* One that has not so much as begun to join, on hosts that are all seen, was never started. */
static bool is_out_of_sight(const struct verdict *verdict, const struct rank *rank) {
    return !rank->process && !rank->launcher &&
           (verdict->analysis->lacks_other_hosts || verdict->findings[0]->code != CODE_INIT_INCOMPLETE);
}

static struct standstill judge_blocker(const struct verdict *verdict, const struct rank *rank) {
    const struct process *process = rank->process ?: rank->launcher;
    if (is_out_of_sight(verdict, rank))
        return (struct standstill){
            .doubt = format("there is no trace of %s here, and it may be working", rank_text(rank))};
    if (!process || !process_is_live(process))
        return (struct standstill){.is_proved = true};
    struct activity_sign sign = last_sign_of_work(rank);
    if (verdict->analysis->graph.last_seen_ns - sign.ns >= max64(process->stall_ns, SHORTEST_IDLENESS))
        return (struct standstill){.is_proved = true};
    if (sign.ns < verdict->analysis->graph.hung_at_ns) /* too early to tell */
        return (struct standstill){0};
    return (struct standstill){.doubt = format("%s is still %s", rank_text(rank), sign.text)};
}

struct standstill standstill_of(const struct verdict *verdict) {
    if (!verdict_has_error(verdict))
        return (struct standstill){0};
    bool is_overdue = some_rank_hangs(verdict->run);
    if (!is_overdue && !cannot_finish(verdict))
        return (struct standstill){0};
    struct standstill all = {.is_proved = true};
    const bool *blockers = is_overdue ? find_blockers(verdict) : find_free_suspects(verdict);
    FOR_EACH (rank, verdict->run->ranks) {
        if (!blockers[rank->index])
            continue;
        struct standstill one = judge_blocker(verdict, rank);
        if (one.doubt)
            return one;
        all.is_proved &= one.is_proved;
    }
    return all;
}
