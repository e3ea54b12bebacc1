#include "decoder/analysis/quorum_waits.h"

static const struct quorum_call *call_in(const struct stack *stack) {
    for (size_t i = 0; stack && i < stack->count && !stack->frames[i]->is_user; i++) {
        const struct quorum_call *call = quorum_call_at(stack->frames[i]->file, stack->frames[i]->function);
        if (call)
            return call;
    }
    return NULL;
}

const struct quorum_call *quorum_call_of(const struct wait *wait) {
    return wait->kind == WAIT_UNSEEN ? call_in(process_stack(wait->process, wait->site)) : NULL;
}

/* The same call also waits while a replica makes its group, or fetches a checkpoint. */
static bool is_asking(const struct process *process, const struct quorum_call *call) {
    FOR_EACH_PTR (sample, process->snapshot.threads) {
        const struct stack *stack = process_stack(process, sample->thread.python_site);
        if (stack && equal(stack->frames[0]->function, call->request) &&
            ends_with(stack->frames[0]->file, call->file))
            return true;
    }
    return false;
}

static bool timed_out(const struct process *process, const struct quorum_call *call, int64_t ended_ns) {
    const struct fact *exception = process_fact(process, KIND_EXCEPTION);
    if (exception && llabs(exception->record.time_ns - ended_ns) < FAILURE_DELAY)
        FOR_EACH_FACT (fact, process, KIND_TRACEBACK)
            if (FACT(traceback, fact)->index == 0)
                return equal(fact_text(exception, 0), "TimeoutError") &&
                       ends_with(fact_text(fact, 0), call->file);
    return false;
}

void quorum_waits_find(struct process *process) {
    const struct fact *fact = process->recovery ? NULL : process_fact(process, KIND_MAIN_BLOCKED);
    const struct blocked_fields *blocked = fact ? FACT(blocked, fact) : NULL;
    const struct quorum_call *call = blocked ? call_in(process_stack(process, blocked->python_site)) : NULL;
    if (!call)
        return;
    int64_t blocked_ns = min64(max64(blocked->blocked_ms, 0), NEVER / SECOND) * MILLISECOND;
    struct wait wait = {.kind = WAIT_UNSEEN,
                        .process = process,
                        .call = KIND_THREAD,
                        .thread = process->identity.pid,
                        .site = blocked->python_site,
                        .since_ns = fact->record.time_ns - blocked_ns,
                        .until_ns = blocked->has_ended ? fact->record.time_ns : process->last_seen_ns,
                        .inferred = true,
                        .text = call->function};
    wait.gave_up = timed_out(process, call, wait.until_ns);
    if (!wait.gave_up &&
        (blocked->has_ended || process_fact(process, KIND_EXCEPTION) || !is_asking(process, call)))
        return;
    if (wait.gave_up)
        process->gave_up_ns = min64(process->gave_up_ns, wait.since_ns + wait_ns(&wait) / 2);
    arrput(process->waits, wait);
}
