#include "decoder/rules/failure/job_wide_kill.h"

#include "decoder/rules/failure/kill.h"

#include <signal.h>

static bool is_unexplained_kill(const struct failure *failure) {
    return failure->kill && !failure->is_local && !failure->untraced;
}

/* As opposed to SIGKILL, which gives no warning. */
static bool is_request(const struct failure *kill) {
    return kill->kill == KILL_BY_LAUNCHER || signal_is_request(kill->signal);
}

static const struct failure *earliest(struct failure **failures) {
    const struct failure *first = failures[0];
    FOR_EACH (failure, failures)
        if (failure_onset(failure) < failure_onset(first))
            first = failure;
    return first;
}

/* In time to account for `kill`. Requests reach a job's processes in any order, but SIGKILL comes last. */
static bool launcher_was_told_to_end(const struct process *process, const struct failure *kill) {
    int64_t slack = kill->signal == SIGKILL ? clock_slack(process, kill->process) : SAME_KILL;
    for (const struct process *above = process->parent; above; above = above->parent)
        FOR_EACH_FACT (fact, above, KIND_SIGNAL_RECEIVED)
            if (shared_time(above, fact->first_ns) <= failure_onset(kill) + slack)
                return true;
    return false;
}

/* Whether it got SIGTERM or SIGINT from outside the job at about the time of `kill`. Its handler may have
 * turned that into any exit. */
static bool got_same_request(const struct failure_set *set, const struct process *process,
                             const struct failure *kill) {
    if (!is_request(kill) || arrlen(set->analysis->run->ranks) < 2)
        return false;
    FOR_EACH_PTR (sent, signals_sent_to(set, process))
        if (sent->sender != process)
            return false;
    FOR_EACH_FACT (fact, process, KIND_SIGNAL_RECEIVED)
        if (signal_is_request(FACT(kill, fact)->number) &&
            llabs(shared_time(process, fact->record.time_ns) - failure_onset(kill)) < SAME_KILL)
            return true;
    return false;
}

static bool was_outlived(const struct failure_set *set, const struct failure *kill) {
    FOR_EACH (rank, set->analysis->run->ranks) {
        const struct process *process = rank->process;
        if (!process || process->recovery || got_same_request(set, process, kill))
            continue;
        const struct failure *failure = failure_of(set, process);
        int64_t until_ns = failure ? failure_onset(failure) : shared_time(process, process->last_seen_ns);
        if (until_ns > failure_onset(kill) + SAME_KILL || (!failure && process->liveness == LIVENESS_ALIVE))
            return true;
    }
    return false;
}

/* A rank may die of a peer's disconnect just before its own signal arrives. */
bool is_job_wide_kill(const struct failure_set *set, struct failure **failures) {
    FOR_EACH (failure, failures)
        if (!is_unexplained_kill(failure))
            return false;
    const struct failure *first = earliest(failures);
    if (first->kill == KILL_BY_LAUNCHER && !was_outlived(set, first))
        return true;
    FOR_EACH (rank, set->analysis->run->ranks) {
        const struct failure *failure = failure_of(set, rank->process);
        bool is_among_them = failure && failure->kill && !failure->caused_by && arrlen(failures) > 1;
        if (rank->process && !rank->process->recovery && !rank->process->early_end && !is_among_them &&
            !launcher_was_told_to_end(rank->process, first) && !got_same_request(set, rank->process, first))
            return false;
    }
    return arrlen(set->analysis->run->ranks);
}

/* The causes, if they are all ranks that were killed for no known reason. Else NULL. */
static struct failure **unexplained_kills(const struct failure_set *set) {
    struct failure **kills = NULL;
    FOR_EACH (failure, set->failures) {
        if (failure->caused_by)
            continue;
        if (!is_unexplained_kill(failure) || !failure->process->ranks)
            return NULL;
        arrput(kills, failure);
    }
    return kills;
}

/* The ranks whose records end without a word: `long_before` the kill, or else at about its time. */
static struct process **vanished(const struct failure_set *set, const struct failure *kill,
                                 bool long_before) {
    struct process **found = NULL;
    FOR_EACH (world, set->analysis->run->worlds)
        FOR_EACH (process, world->processes) {
            if (!process->ranks || process->recovery || process->end.known || process->early_end ||
                failure_of(set, process) || !(process->reading.heartbeat.flags & HEARTBEAT_BEATING) ||
                launcher_was_told_to_end(process, kill) || got_same_request(set, process, kill))
                continue;
            int64_t slack = clock_slack(process, kill->process);
            int64_t unseen_ns = failure_onset(kill) - shared_time(process, process->last_seen_ns);
            bool is_gone = !process->is_live || (long_before && process->liveness == LIVENESS_UNKNOWN);
            if (is_gone && unseen_ns >= (long_before ? SILENCE + slack : -slack))
                arrput(found, process);
        }
    return found;
}

static bool was_awaited(const struct failure_set *set, const struct process *process) {
    FOR_EACH_PTR (blocker, set->analysis->graph.blockers)
        if (blocking_process(blocker) == process && blocker->proven)
            return true;
    return false;
}

static void blame_vanished(struct failure_set *set, struct process **gone, bool long_before) {
    FOR_EACH (process, gone) {
        struct failure *failure = failure_of_vanishing(set, process);
        failure_set_add(set, failure);
        failure->timing = long_before ? ALONE : AMID_KILLS;
        if (!failure->is_local && !(long_before && was_awaited(set, process)))
            failure->doubts |= DOUBT_UNKNOWN_ORDER;
    }
}

/* A launcher that ends its workers in its own way may SIGKILL any of them as it ends the job, and the peers
 * then lose their connections to that one all the same. */
static bool may_be_launchers_kill(const struct failure_set *set, const struct failure *failure) {
    if (failure->kill != KILL_INFERRED || failure->is_local || !failure->process->world ||
        !process_managing_launcher(failure->process))
        return false;
    FOR_EACH (process, failure->process->world->processes) {
        const struct failure *theirs = failure_of(set, process);
        bool is_gone = theirs ? theirs->kill == KILL_BY_LAUNCHER || theirs->kill == KILL_INFERRED
                              : !process->end.known && !process->is_live;
        int64_t ns = theirs ? failure_onset(theirs) : shared_time(process, process->last_seen_ns);
        if (is_gone && process != failure->process &&
            llabs(ns - failure_onset(failure)) < SILENCE + clock_slack(process, failure->process))
            return true;
    }
    return false;
}

void job_wide_kill_find_first(struct failure_set *set) {
    FOR_EACH (failure, set->failures)
        if (may_be_launchers_kill(set, failure)) {
            failure->doubts |= DOUBT_UNKNOWN_ORDER;
            failure->timing = AMID_LAUNCHERS_KILLS;
        }
    struct failure **kills = unexplained_kills(set);
    const struct failure *first = kills ? earliest(kills) : NULL;
    if (!first || was_outlived(set, first))
        return;
    struct process **before = vanished(set, first, true);
    struct process **meanwhile = !before && is_request(first) ? vanished(set, first, false) : NULL;
    /* If some vanished as others were asked to end, the smaller group is taken to have been singled out. */
    bool are_survivors = before || (meanwhile && arrlen(meanwhile) <= arrlen(kills));
    if (are_survivors)
        blame_vanished(set, before ?: meanwhile, before);
    FOR_EACH (kill, kills)
        if (are_survivors) {
            kill->caused_by = CAUSED_BY_FAILURE;
        } else if (meanwhile && kill->kill != KILL_BY_LAUNCHER) {
            kill->doubts |= DOUBT_UNKNOWN_ORDER;
            kill->timing = AMID_VANISHINGS;
        }
}
