#include "decoder/rules/failure/oom.h"

#include <inttypes.h>

static const struct fact *oom_count(const struct process *process, enum oom_moment moment, int64_t pid) {
    FOR_EACH_FACT (fact, process, KIND_OOM_KILLS)
        if (FACT(oom, fact)->moment == moment && FACT(oom, fact)->pid == pid)
            return fact;
    return NULL;
}

static bool is_same_counter(const struct fact *before, const struct fact *after) {
    return after && equal(record_text(&before->record, 0), record_text(&after->record, 0));
}

/* The parent's reading; or, if no parent saw the death, any later one. */
static const struct fact *count_after(const struct run *run, const struct process *process,
                                      const struct fact *before, int64_t pid) {
    const struct process *parent = process->end.reaped_by;
    const struct fact *after = oom_count(parent ?: process, OOM_AT_CHILD_KILLED, pid)
                                   ?: oom_count(process, OOM_AT_CHILD_KILLED, pid);
    if (after || parent)
        return is_same_counter(before, after) ? after : NULL;
    FOR_EACH (other, run->processes) {
        after = oom_count(other, OOM_AT_EXIT, 0);
        if (is_same_counter(before, after) && same_host(other, process) &&
            after->record.time_ns > process->last_seen_ns)
            return after;
    }
    return NULL;
}

struct oom_counts oom_counts_around(const struct failure_set *set, const struct process *process,
                                    int64_t pid) {
    const struct fact *before = oom_count(process, OOM_AT_START, 0);
    const struct fact *after = before ? count_after(set->analysis->run, process, before, pid) : NULL;
    return (struct oom_counts){.before = before,
                               .after = after,
                               .rose = after && FACT(oom, after)->kills > FACT(oom, before)->kills};
}

void describe_oom(struct description *out, const struct oom_counts *counts) {
    if (!counts->after)
        return;
    const struct oom_fields *after = FACT(oom, counts->after);
    const char *cgroup = record_text(&counts->after->record, 0);
    const char *whose =
        *cgroup ? format("the OOM counter of its cgroup, %s,", cgroup) : "the host's OOM counter";
    if (!counts->rose) {
        add_evidence(out, "%s did not rise, so the kernel did not kill it for want of memory", whose);
        return;
    }
    out->summary = format("%s from the OOM killer", out->summary);
    out->cause = "The job needs more host memory than it may have. This is not the GPU's memory.";
    add_evidence(out, "%s rose from %" PRId64 " to %" PRId64 "%s", whose, FACT(oom, counts->before)->kills,
                 after->kills,
                 after->limit > 0 ? format("; the limit is %s", bytes_text((double)after->limit)) : "");
    add_advice(
        out,
        "ask for more (sbatch --mem, docker run --memory, a pod's limit), or use fewer data-loader workers");
    add_details(out, "oom-killer", "{}");
}
