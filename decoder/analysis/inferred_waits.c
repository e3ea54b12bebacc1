#include "decoder/analysis/inferred_waits.h"

static bool is_in_cuda(const struct process *process, const struct sample *sample) {
    const struct stack *native = process_stack(process, sample->thread.native_site);
    return stack_find(native, FRAME_CUDA_LIBRARY | FRAME_NCCL);
}

/* A host also blocks in a launch into a full queue, or in the first launch of a kernel. */
static void infer_wait(struct process *process, const struct member *member) {
    const struct sample *now = snapshot_thread(&process->snapshot, member->issuer);
    const struct sample *before = snapshot_thread(&process->earlier_snapshot, member->issuer) ?: now;
    enum completion completion = process->deps[member->tail].completion;
    if (!now || process->snapshot.ns < member->issuer_seen_ns || completion < COMPLETION_CAN_FINISH ||
        process->gave_up_ns != NEVER || before->thread.python_site != now->thread.python_site)
        return;
    FOR_EACH_PTR (wait, process->waits)
        if (wait->thread == member->issuer && !wait->inferred)
            return;
    bool in_cuda = is_in_cuda(process, now) && is_in_cuda(process, before);
    if (in_cuda || (now->thread.activity == ACTIVITY_RUNNING && completion >= COMPLETION_MAY_FINISH))
        arrput(process->waits, ((struct wait){WAIT_WORK, process, KIND_THREAD, member->issuer,
                                              now->thread.python_site ?: now->thread.native_site,
                                              member->issuer_seen_ns, process->last_seen_ns, .inferred = true,
                                              .spins = !in_cuda, .dep = member->tail}));
}

static bool is_beside_the_job(const struct wait *wait) {
    const struct process *process = wait->process;
    bool is_main = wait->thread == process->identity.pid, issues = false;
    FOR_EACH (member, process->members)
        issues |= member->issuer == wait->thread;
    if (wait->kind == WAIT_KEY || wait->kind == WAIT_FOREIGN) /* a thread may wait for news all its life */
        return !is_main && !issues;
    return (wait->polled || !is_main) && !wait->gave_up && arrlen(process->ranks) == 1 &&
           process->last_success_ns - wait->since_ns > background_after_ns(process->stall_ns);
}

void inferred_waits_find(struct process *process) {
    FOR_EACH_PTR (wait, process->waits)
        wait->is_background = is_beside_the_job(wait);
    FOR_EACH (member, process->members)
        infer_wait(process, member);
}
