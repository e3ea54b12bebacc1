#include "decoder/model/loader.h"

/* Gloo's workers wait on threads of their own, while the program goes on. */
static bool waits_for_peers(const struct process *process, const struct call *call) {
    return call->waits && call->wait.call != KIND_WORK_RUN &&
           (call->wait.kind != WAIT_WORK || !process->nodes[call->wait.node].closed);
}

/* Only the thread of the record at hand can have changed. */
static bool any_thread_waits(struct loader *loader) {
    struct thread *thread = loader->thread;
    loader->blocked_threads -= thread->is_blocked;
    thread->is_blocked = false;
    for (unsigned depth = 0; depth < thread->depth; depth++)
        thread->is_blocked |= thread->calls[depth].for_peers;
    return loader->blocked_threads += thread->is_blocked;
}

/* A call without a site does not end a stretch. */
static void advance(struct loader *loader, uint16_t site) {
    struct process_pace *pace = &loader->process->pace;
    int64_t elapsed = pace->mark_ns && !pace->is_blocked ? greatest(loader->now - pace->mark_ns, 0) : 0;
    pace->mark_ns = greatest(pace->mark_ns, loader->now);
    pace->own_ns += elapsed;
    pace->stretch_ns += elapsed;
    if (!site)
        return;
    uint64_t key = (uint64_t)pace->site << 16 | site, place = table_number(&loader->stretches, key);
    if (place && pace->stretch_ns) {
        pace->stretches[place - 1].count++;
        pace->stretches[place - 1].ns += pace->stretch_ns;
    } else if (pace->stretch_ns) {
        arrput(pace->stretches, ((struct stretch){{pace->site, site}, 1, pace->stretch_ns}));
        table_set(&loader->stretches, key, arrlenu(pace->stretches));
    }
    pace->stretch_ns = 0;
    pace->site = site;
}

static uint8_t stream_index(struct process_pace *pace, int64_t handle) {
    ptrdiff_t index = 0;
    while (index < arrlen(pace->streams) && pace->streams[index] != handle)
        index++;
    if (index > UINT8_MAX)
        return UINT8_MAX;
    if (index == arrlen(pace->streams))
        arrput(pace->streams, handle);
    return (uint8_t)index;
}

static void note_issue(struct loader *loader, const struct record *record, const struct call *call) {
    const struct op_fields *fields = (const void *)record->fields;
    struct process_pace *pace = &loader->process->pace;
    struct issued *grouped = loader->thread->grouped;
    struct op *op = call->op_count    ? &loader->process->ops[call->first_op]
                    : arrlen(grouped) ? &arrlast(grouped).op
                                      : NULL;
    uint16_t after_site = pace->site;
    advance(loader, fields->site);
    if (op && !op->pace.is_timed)
        op->pace =
            (struct op_pace){.own_ns = pace->own_ns,
                             .after_site = after_site,
                             .stream = record->kind < KIND_GLOO_OP ? stream_index(pace, fields->stream) : 0,
                             .is_timed = true};
}

static struct op *latest_op(const struct process *process, uint32_t node) {
    while (node && !process->nodes[node].op)
        node = greatest(process->nodes[node].after[0], process->nodes[node].after[1]);
    return node ? &process->ops[process->nodes[node].op - 1] : NULL;
}

static void note_return(struct loader *loader, const struct call *call) {
    bool is_worker = call->wait.call == KIND_WORK_RUN;
    advance(loader, is_worker ? 0 : call->wait.site);
    struct op *op = call->wait.kind == WAIT_WORK && (call->for_peers || is_worker)
                        ? latest_op(loader->process, call->wait.node)
                        : NULL;
    if (!op)
        return;
    op->pace.end_is_exact |= op->pace.finished_ns == loader->now;
    if (!is_worker && (!call->op_count || call->proves)) /* enqueueing is no waiting */
        op->pace.waited_us =
            least(op->pace.waited_us + greatest(loader->now - call->wait.since_ns, 0) / 1000, UINT32_MAX);
}

void pace_note(struct loader *loader, const struct record *record, struct call *call) {
    struct call *calls = loader->thread->calls;
    if (record->kind == KIND_RETURN && record->depth < MAX_CALL_DEPTH && calls[record->depth].wait.call) {
        note_return(loader, &calls[record->depth]);
        calls[record->depth] = (struct call){0};
    } else if (call) {
        call->for_peers = waits_for_peers(loader->process, call);
        if (loader->traits & OPERATION)
            note_issue(loader, record, call);
        else
            advance(loader, record->kind == KIND_WORK_RUN ? 0 : call->wait.site);
    } else if (loader->process->pace.is_blocked) { /* any record may end an open call */
        advance(loader, 0);
    } else {
        return;
    }
    loader->process->pace.is_blocked = any_thread_waits(loader);
}
