#include "decoder/job/launchers.h"

#include <signal.h>
#include <sys/wait.h>

/* The raylet is native, and so are the wrappers that it may put in between, such as uv. */
static bool has_another_launcher(const struct process *process) {
    const struct process *parent = process->parent;
    return process_variable(process, "TORCHELASTIC_RESTART_COUNT") ||
           (parent && (process_is_run(parent) || starts_with(process_program(parent), "python")));
}

/* Whatever a worker starts inherits the variable, a submitted job's command too. */
bool process_is_ray_worker(const struct process *process) {
    return process_variable(process, "RAY_JOB_ID") && !has_another_launcher(process);
}

static bool parent_asked_it_to_end(const struct process *process) {
    FOR_EACH_FACT (fact, process, KIND_SIGNAL_RECEIVED)
        if (FACT(kill, fact)->number == SIGTERM && FACT(kill, fact)->pid == process->identity.parent_pid)
            return true;
    return false;
}

/* Ray has a thread of the worker call _exit(1), whatever the worker is doing. The raylet, its parent, races
 * that thread with SIGTERM and then SIGKILL. SIGKILL alone proves nothing: a lack of memory brings it too. */
static bool ended_in_rays_way(const struct process *process) {
    const struct fact *exit = process_fact(process, KIND_EXIT);
    if (exit && FACT(exit, exit)->status == 1 && exit->record.thread != process->identity.pid)
        return true;
    if (exit) /* the worker's handler for SIGTERM leads to either status */
        return (FACT(exit, exit)->status == 0 || FACT(exit, exit)->status == 1) &&
               parent_asked_it_to_end(process);
    bool may_be_gone = process->liveness == LIVENESS_UNKNOWN || process->liveness == LIVENESS_GONE;
    return (process->end.known ? WIFSIGNALED(process->end.status) : may_be_gone) &&
           parent_asked_it_to_end(process);
}

bool process_was_dismissed(const struct process *process) {
    return ended_in_rays_way(process) && process_is_ray_worker(process) &&
           !process_fact(process, KIND_EXCEPTION) && !process_fact(process, KIND_FATAL_SIGNAL);
}

void world_note_dismissals(struct world *world) {
    FOR_EACH (process, world->processes)
        FOR_EACH_PTR (wait, process->waits)
            if (!wait->is_background)
                return;
    FOR_EACH (process, world->processes)
        process->end.ended_by_launcher = process_was_dismissed(process);
}

/* By the wall clock, which is all that there is before the communicators are joined. */
static int64_t wall_time(const struct process *process, int64_t ns) {
    return min64(max64(process->source->started.realtime_ns, 0), NEVER) + (ns - process->started_ns);
}

bool member_has_stale_id(const struct member *member, const struct member *first) {
    const struct process *late = member->process, *maker = first->process;
    return member->ready_ns == NEVER && maker->end.known &&
           wall_time(late, late->started_ns) > wall_time(maker, maker->last_seen_ns) &&
           equal(process_variable(late, "TORCHELASTIC_USE_AGENT_STORE"), "True");
}

/* Each host counts only the restarts that its own workers caused, so between hosts the counts may differ
 * within one attempt. No worker starts before all of the last attempt have ended. */
bool differ_in_attempt(const struct process *earlier, const struct process *later) {
    if (equal(process_variable(earlier, "TORCHELASTIC_RESTART_COUNT"),
              process_variable(later, "TORCHELASTIC_RESTART_COUNT")))
        return false;
    /* One that has not ended may only be between two heartbeats. */
    int64_t alive_until_ns = earlier->last_seen_ns + (earlier->end.known ? 0 : SECOND);
    return same_host(earlier, later) ||
           shared_time(earlier, alive_until_ns) < shared_time(later, later->started_ns);
}

static bool share_variable(const struct process *a, const struct process *b, const char *name) {
    return process_variable(a, name) && equal(process_variable(a, name), process_variable(b, name));
}

bool share_a_launch(const struct process *a, const struct process *b) {
    return share_variable(a, b, "PMIX_NAMESPACE") ||
           (share_variable(a, b, "SLURM_JOB_ID") && share_variable(a, b, "SLURM_STEP_ID"));
}
