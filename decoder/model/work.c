/* Replays CUDA's ordering rules, to learn which operations a wait covers and which have finished. */
#include "common/hash.h"
#include "decoder/model/loader.h"
#include "decoder/model/past.h"

enum { OPERATIONS_THAT_SHOW_RECOVERY = 3 };

static uint32_t add_node(struct process *process, struct node node) {
    arrput(process->nodes, node);
    return arrlen(process->nodes) - 1;
}

uint32_t work_join(struct loader *loader, uint32_t a, uint32_t b) {
    const struct node *nodes = loader->process->nodes;
    uint32_t earlier = least(a, b), later = greatest(a, b);
    if (nodes[later].closed)
        return nodes[earlier].closed ? 0 : earlier;
    if (a == b || nodes[earlier].closed || nodes[later].after[0] == earlier ||
        nodes[later].after[1] == earlier)
        return later;
    return add_node(loader->process, (struct node){{a, b}});
}

/* A thread that never called cudaSetDevice uses device 0, unless it chose one in a way that we cannot see. */
static int device_or_guess(const struct loader *loader, int64_t device) {
    if (device >= 0)
        return (int)device;
    int only = UNKNOWN;
    FOR (member, loader->process->members) {
        if (member->device != UNKNOWN && only != UNKNOWN && member->device != only)
            return 0;
        only = member->device == UNKNOWN ? only : member->device;
    }
    return only == UNKNOWN ? 0 : only;
}

bool work_is_guessed(const struct loader *loader, int64_t stream, int64_t device) {
    return (uint64_t)stream <= STREAM_PER_THREAD && device < 0 && device_or_guess(loader, device) != 0;
}

/* What an event takes from a stream, or gives to one. */
static uint32_t doubt_if_guessed(struct loader *loader, uint32_t node, const struct event_fields *event) {
    if (loader->process->nodes[node].closed || !work_is_guessed(loader, event->stream, event->device))
        return node;
    return add_node(loader->process, (struct node){{node}, .is_guess = true});
}

struct stream *work_stream(struct loader *loader, int64_t handle, int64_t device) {
    bool is_legacy = handle == 0 || handle == STREAM_LEGACY, per_thread = handle == STREAM_PER_THREAD;
    int64_t key = handle;
    if (is_legacy || per_thread)
        key = (int64_t)hash_mix(hash_mix(0, device_or_guess(loader, device)),
                                per_thread ? loader->thread->id : 0);
    struct stream *stream = table_pointer(&loader->streams_by_handle, key);
    if (!stream) {
        stream = NEW(struct stream, device_or_guess(loader, device), is_legacy, per_thread);
        table_point(&loader->streams_by_handle, key, stream);
        arrput(loader->streams, stream);
    }
    return stream;
}

uint32_t work_on_stream(struct loader *loader, struct stream *stream) {
    if (stream->is_blocking)
        stream->tail =
            work_join(loader, stream->tail, work_stream(loader, STREAM_LEGACY, stream->device)->tail);
    if (stream->is_legacy)
        FOR (other, loader->streams)
            if (other->is_blocking && other->device == stream->device)
                stream->tail = work_join(loader, stream->tail, other->tail);
    return stream->tail;
}

uint32_t work_on_device(struct loader *loader, int64_t device) {
    uint32_t node = 0;
    device = device_or_guess(loader, device);
    FOR (stream, loader->streams)
        if (stream->device == device)
            node = work_join(loader, node, stream->tail);
    return node;
}

static struct lane *lane_for(const struct op *op) {
    if (is_collective(op->operation))
        return &op->member->collectives;
    struct lane *lane = member_pair_lane(op->member, op->operation, op->peer, op->tag);
    if (!lane) {
        struct pair_key key = {op->operation, op->peer, op->tag};
        lane = allocate(1, sizeof *lane);
        hmput(op->member->pairs, key, lane);
    }
    return lane;
}

/* A number is used again after a call that failed. */
static void withdraw_from(struct process *process, struct lane *lane, int64_t seq) {
    while (arrlen(lane->ops) && process->ops[arrlast(lane->ops)].seq >= seq)
        process->nodes[process->ops[arrpop(lane->ops)].node].op = 0;
    if (lane->past && !arrlen(lane->ops))
        past_withdraw(lane->past, seq);
    if (seq < lane->digest_seq)
        lane->digest = lane->digest_seq = 0;
    lane->last_seq = seq - 1;
}

static uint32_t add_op(struct process *process, struct op op, uint32_t after) {
    if (op.seq) {
        struct lane *lane = lane_for(&op);
        withdraw_from(process, lane, op.seq);
        arrput(lane->ops, arrlen(process->ops));
        lane->last_seq = op.seq;
    }
    op.node = add_node(process, (struct node){{after}, arrlen(process->ops) + 1});
    arrput(process->ops, op);
    return op.node;
}

void work_remember(struct loader *loader, struct op op, uint64_t digest) {
    if (!op.seq || op.seq <= lane_for(&op)->last_seq)
        return;
    add_op(loader->process, op, 0);
    arrlast(loader->process->nodes).op = 0; /* no wait that was read can cover it */
    if (digest) {
        lane_for(&op)->digest_seq = op.seq;
        lane_for(&op)->digest = digest;
    }
}

/* NCCL runs a communicator's launches in order, whatever their streams. Within one group, the operations
 * of a communicator start and end together, and different communicators are taken to be independent. */
uint32_t work_launch(struct loader *loader, struct issued *issued, size_t count) {
    uint32_t all = 0;
    for (size_t i = 0; i < count; i++)
        if (issued[i].stream)
            issued[i].op.member->tail =
                work_join(loader, issued[i].op.member->tail, work_on_stream(loader, issued[i].stream));
    for (size_t i = 0; i < count; i++)
        issued[i].op.node =
            add_op(loader->process, issued[i].op, issued[i].stream ? issued[i].op.member->tail : 0);
    for (size_t i = 0; i < count; i++) {
        issued[i].op.member->tail = work_join(loader, issued[i].op.member->tail, issued[i].op.node);
        all = work_join(loader, all, issued[i].op.node);
    }
    for (size_t i = 0; i < count; i++)
        if (issued[i].stream && (!i || issued[i].stream != issued[i - 1].stream ||
                                 issued[i].op.member != issued[i - 1].op.member))
            issued[i].stream->tail = work_join(loader, issued[i].stream->tail, issued[i].op.member->tail);
    return all;
}

void work_cancel(struct loader *loader, size_t first_op, size_t count) {
    struct process *process = loader->process;
    for (size_t i = first_op + count; i-- > first_op;) {
        const struct op *op = &process->ops[i];
        if (op->seq && lane_for(op)->last_seq >= op->seq)
            withdraw_from(process, lane_for(op), op->seq);
        process->nodes[op->node].op = 0;
    }
}

static void finish_op(struct loader *loader, struct op *op) {
    struct process *process = loader->process;
    if (op->state != OP_UNOBSERVED) /* after an abort, success proves nothing */
        return;
    op->state = OP_FINISHED;
    op->pace.finished_ns = loader->now;
    op->member->finished_any = true;
    process->last_success_ns = greatest(process->last_success_ns, op->issued_ns);
    /* An abort that breaks a deadlock lets an operation or two through, and the process still dies. */
    if (op->issued_ns > process->frozen_ns &&
        ++loader->finished_since_frozen >= OPERATIONS_THAT_SHOW_RECOVERY)
        waits_recover(loader);
}

void work_finish(struct loader *loader, uint32_t last) {
    arrput(loader->unvisited, last);
    while (arrlen(loader->unvisited)) {
        struct node *node = &loader->process->nodes[arrpop(loader->unvisited)];
        if (node->closed)
            continue;
        node->closed = true;
        if (node->is_guess)
            continue;
        if (node->op)
            finish_op(loader, &loader->process->ops[node->op - 1]);
        arrput(loader->unvisited, node->after[0]);
        arrput(loader->unvisited, node->after[1]);
    }
}

static void note_query(struct loader *loader, const struct record *record) {
    const struct query_fields *query = (const void *)record->fields;
    uint32_t node = record->kind == KIND_EVENT_QUERY
                        ? table_number(&loader->events, query->handle)
                        : work_on_stream(loader, work_stream(loader, query->handle, query->device));
    int64_t key = (int64_t)hash_mix(hash_mix(record->kind, query->handle),
                                    record->kind == KIND_EVENT_QUERY ? 0 : query->device);
    if (record->kind == KIND_EVENT_QUERY && (!node || loader->strange_events.count))
        table_set(&loader->strange_events, query->handle, !node && query->result == CUDA_NOT_READY);
    if (query->result == CUDA_NOT_READY && !loader->process->nodes[node].closed)
        return waits_poll(loader, key, (struct wait){WAIT_WORK, .call = record->kind, .node = node});
    waits_end_poll(loader, key);
    if (query->result == 0 &&
        (record->kind == KIND_EVENT_QUERY || !work_is_guessed(loader, query->handle, query->device)))
        work_finish(loader, node);
}

/* The stream itself stays, since an open group may hold it. */
static void forget_stream(struct loader *loader, int64_t handle) {
    const struct stream *stream = table_pointer(&loader->streams_by_handle, handle);
    for (ptrdiff_t i = stream ? arrlen(loader->streams) : 0; i--;)
        if (loader->streams[i] == stream) {
            arrdelswap(loader->streams, i);
            table_point(&loader->streams_by_handle, handle, NULL);
            return;
        }
}

void work_note(struct loader *loader, const struct record *record) {
    const struct event_fields *event = (const void *)record->fields;
    const struct stream_fields *made = (const void *)record->fields;
    switch (record->kind) {
    case KIND_STREAM_CREATE:
        forget_stream(loader, made->stream);
        if (!(made->flags &
              STREAM_NON_BLOCKING)) /* PyTorch makes over a hundred of the others, and uses few */
            work_stream(loader, made->stream, made->device)->is_blocking = true;
        break;
    case KIND_EVENT_RECORD: {
        uint32_t node = work_on_stream(loader, work_stream(loader, event->stream, event->device));
        table_set(&loader->events, event->event, doubt_if_guessed(loader, node, event));
        break;
    }
    case KIND_EVENT_DESTROY:
        table_set(&loader->events, event->event, 0);
        break;
    case KIND_STREAM_WAIT: {
        struct stream *stream = work_stream(loader, event->stream, event->device);
        stream->tail =
            work_join(loader, stream->tail,
                      doubt_if_guessed(loader, table_number(&loader->events, event->event), event));
        break;
    }
    case KIND_EVENT_QUERY:
    case KIND_STREAM_QUERY:
        note_query(loader, record);
        break;

    default:
        break;
    }
}
