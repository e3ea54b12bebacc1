#include "decoder/diagnosis/lost_time.h"

#include "decoder/analysis/lagging.h"

/* `wait` may be another process's. */
static int64_t suspended_during(const struct process *process, const struct wait *wait) {
    int64_t offset_ns = wait->process->clock->offset_ns - process->clock->offset_ns;
    return suspended_ns(process->suspensions, wait->since_ns + offset_ns, wait->until_ns + offset_ns);
}

/* A watchdog may take a minute from its timeout to the end of the process. */
static void describe_before_failure(const struct process *process, struct description *out) {
    if (process && process->seen_stopped && process->is_behind)
        add_evidence(out, "%s had been stopped before that, by a signal such as SIGSTOP or by a debugger",
                     process_title(process));
    if (!process || process->seen_stopped || !arrlen(process->suspensions))
        return;
    const struct suspension *last = &arrlast(process->suspensions);
    int64_t length_ns = last->until_ns - last->from_ns, ago_ns = process->last_seen_ns - last->until_ns;
    if (length_ns >= SHORTEST_TIMEOUT && ago_ns < 2 * WARNING_WINDOW)
        add_evidence(out,
                     "%s was suspended for %s, until %s before its last record; timeouts count such time",
                     process_title(process), duration_text(length_ns), duration_text(ago_ns));
}

void describe_suspensions(const struct finding *finding, struct description *out) {
    const struct blocker *blocker = finding->lead->blocker ?: out->analysis->graph.blockers;
    if (finding->lead->is_failure && finding->suspects)
        describe_before_failure(finding->suspects[0]->process, out);
    if (!blocker || finding->lead->is_failure)
        return;
    int64_t all_ns = suspended_during(blocker->longest->process, blocker->longest);
    if (all_ns >= SHORTEST_WAIT)
        add_evidence(out, "the job was suspended for %s meanwhile, which does not count as waiting%s",
                     duration_text(all_ns), blocker->longest->gave_up ? ", except to its own timeouts" : "");
    const struct process *suspect = blocker->rank ? blocker->rank->process : NULL;
    int64_t own_ns =
        suspect && !suspect->seen_stopped ? suspended_during(suspect, blocker->longest) - all_ns : 0;
    if (own_ns >= max64(SHORTEST_WAIT, wait_ns(blocker->longest) / 4))
        add_evidence(out,
                     "%s did not run for %s of that time, as when it is stopped or frozen, and then went on",
                     rank_text(blocker->rank), duration_text(own_ns));
}

void show_suspended_job(const struct run *run, struct row *rows) {
    FOR_EACH (rank, run->ranks)
        if (rank->process && rank->process->liveness != LIVENESS_STOPPED)
            return;
    FOR_EACH (rank, run->ranks)
        if (rank->process && !rank->process->is_behind)
            rows[rank->index] = (struct row){.text = "suspended: every rank seen here is stopped",
                                             .waiting = rows[rank->index].waiting};
}

const char *early_ends_text(const struct analysis *analysis) {
    struct rank **ranks = NULL;
    const struct process *last = NULL;
    bool is_one_host = true, is_proved = true;
    FOR_EACH (rank, analysis->run->ranks) {
        const struct process *process = rank->process;
        if (!process || !process->early_end ||
            analysis->graph.last_seen_ns - last_ran_shared(process) <= SILENCE)
            continue;
        arrput(ranks, rank);
        is_one_host &= !last || same_host(last, process);
        is_proved &= process->early_end == EARLY_END_PROVED;
        last = !last || last_ran_shared(process) > last_ran_shared(last) ? process : last;
    }
    if (!ranks)
        return NULL;
    return format("the last %s of %s (%s%s), whose records end early: %s",
                  duration_text(analysis->graph.last_seen_ns - last_ran_shared(last)), ranks_text(ranks),
                  last->identity.host, is_one_host ? "" : " and other hosts",
                  is_proved ? "the job went on after this copy of them"
                            : "they were copied sooner, or the host was lost");
}
