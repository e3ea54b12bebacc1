/* NCCL's operations and groups: the hot path. */
#include "preload/hooks/cuda/graphs.h"
#include "preload/hooks/cuda/markers.h"
#include "preload/hooks/cuda/streams.h"
#include "preload/hooks/nccl/call.h"
#include "preload/hooks/nccl/create.h"
#include "preload/observe/sites.h"

/* The operation in progress, if a capture or a marker needs its result. */
static __thread struct {
    struct comm *comm;
    struct op_fields op;
} watched __attribute__((tls_model("initial-exec")));

/* A group that fails or is only simulated gives its numbers back. */
static void release_group(bool cancelled) {
    while (thread.group_sequences) {
        struct op_sequence *sequence = thread.group_sequences;
        thread.group_sequences = sequence->next_in_group;
        if (cancelled)
            sequence->now = sequence->at_group_start;
        sequence->in_group = false;
    }
}

/* Graph captures and markers, which the hot path skips with one test. */
static inline bool is_watched(void) {
    return unlikely(atomic_load_explicit(&cuda_captures, memory_order_relaxed) | settings.markers);
}

/* If the result is "in progress", NCCL launches later from a thread of its own, so no "done" marker can
 * follow. */
static void end_launch(int result) {
    markers_after_launch(result == NCCL_IN_PROGRESS ? MARKER_HAS_NO_DONE : 0);
}

static inline void join_group(struct op_sequence *sequence) {
    sequence->in_group = true;
    sequence->at_group_start = sequence->now;
    sequence->next_in_group = thread.group_sequences;
    thread.group_sequences = sequence;
}

/* Returns the sequence that gave it a number, or NULL. */
static inline __attribute__((always_inline)) struct op_sequence *
record_op(enum operation operation, struct comm *comm, struct op_fields *op, uint64_t tick) {
    struct op_sequence *sequence =
        likely(comm && !(op->flags & OP_IS_CAPTURED)) ? comm_sequence(comm, operation, op) : NULL;
    if (likely(comm)) {
        op->comm = comm->id;
        comm->used_tick = tick;
    }
    if (likely(sequence)) {
        if (unlikely(thread.group_depth) && !sequence->in_group)
            join_group(sequence);
        sequence->before_last = sequence->now;
        sequence_advance(comm, sequence, operation, op);
    }
    cuda_note_stream_work((void *)op->stream);
    ring_append(KIND_NCCL_OP + operation, tick, op, sizeof *op);
    thread.depth++;
    thread.in_nccl = true;
    return sequence;
}

/* NCCL connects at first use, on the host, even in a capture. So captured operations are counted, to show
 * which ranks have not reached the one that blocks. */
static void count_captured(enum operation operation, struct comm *comm, const struct op_fields *op) {
    struct op_sequence *sequence = comm ? comm_sequence(comm, operation, op) : NULL;
    bool is_pair = is_pairwise(operation);
    if (sequence)
        record_event(KIND_CAPTURED,
                     FIELDS(captured, .comm = comm->id, .operation = is_pair ? (int64_t)operation : UNKNOWN,
                            .peer = is_pair ? op->peer : UNKNOWN, .count = ++sequence->captured));
}

static __attribute__((noinline, cold)) struct op_sequence *
begin_watched_op(enum operation operation, struct comm *comm, struct op_fields op) {
    if (cuda_captures && cuda_is_capturing((void *)op.stream)) {
        op.flags |= OP_IS_CAPTURED;
        count_captured(operation, comm, &op);
    }
    struct op_sequence *sequence = record_op(operation, comm, &op, ring_tick());
    watched.comm = comm;
    watched.op = op;
    thread.op_is_watched = comm;
    if (settings.markers && op.seq)
        markers_add(comm, operation, &op);
    if (settings.markers && !thread.group_depth)
        markers_before_launch();
    return sequence;
}

static __attribute__((noinline, cold)) void end_watched_op(enum operation operation, int result) {
    thread.op_is_watched = false;
    if (watched.op.flags & OP_IS_CAPTURED && !nccl_failed(result))
        graph_capture(watched.comm, operation, &watched.op);
    if (settings.markers && !thread.group_depth)
        end_launch(result);
}

static inline __attribute__((always_inline)) struct op_sequence *
begin_op(enum operation operation, void *handle, struct op_fields op, const void *real, const void *caller) {
    struct comm *comm = nccl_comm(handle, real);
    struct timed_site here = site_now(caller);
    op.site = here.site;
    op.flags = thread.torch.in_barrier ? OP_IS_BARRIER : 0;
    if (op.reduction > CUSTOM_REDUCTION)
        op.reduction = CUSTOM_REDUCTION;
    return is_watched() ? begin_watched_op(operation, comm, op) : record_op(operation, comm, &op, here.tick);
}

/* An operation that NCCL refuses gives its number back. */
static inline __attribute__((always_inline)) int end_op(enum operation operation,
                                                        struct op_sequence *sequence, int result,
                                                        const void *real, const void *caller) {
    if (unlikely(thread.op_is_watched))
        end_watched_op(operation, result);
    if (nccl_end(KIND_NCCL_OP + operation, result, real, caller) && unlikely(nccl_failed(result)) && sequence)
        sequence->now = sequence->before_last;
    return result;
}

/* The last arguments set the record's fields. */
#define OP_HOOK(hook, name, operation, parameters, arguments, ...)                    \
    hook(name, parameters, arguments) {                                               \
        if (!enter_job(FAMILY_NCCL))                                                  \
            return real arguments;                                                    \
        struct op_fields op = {.stream = (int64_t)stream, __VA_ARGS__};               \
        struct op_sequence *sequence = begin_op(operation, handle, op, real, caller); \
        return end_op(operation, sequence, real arguments, real, caller);             \
    }

#define PLAIN(hook, name, operation, parameters, arguments, ...)                    \
    OP_HOOK(hook, name, operation, (UNPACK parameters, void *handle, void *stream), \
            (UNPACK arguments, handle, stream), __VA_ARGS__)

/* Since 2.32 each collective has a twin that takes a configuration. */
#define COLLECTIVE(hook, name, operation, parameters, arguments, ...)            \
    PLAIN(hook, name, operation, parameters, arguments, __VA_ARGS__)             \
    OP_HOOK(NEW_GPU_HOOK, name##Config, operation,                               \
            (UNPACK parameters, void *handle, void *stream, const void *config), \
            (UNPACK arguments, handle, stream, config), __VA_ARGS__)

#define DATA const void *in, void *out, size_t count, int type
#define SIZED .count = (int64_t)count, .type = type

/* clang-format off */
COLLECTIVE(HOT_GPU_HOOK, ncclAllReduce, OP_ALL_REDUCE, (DATA, int reduction), (in, out, count, type, reduction),
           SIZED, .reduction = reduction, .peer = UNKNOWN)
COLLECTIVE(HOT_GPU_HOOK, ncclReduceScatter, OP_REDUCE_SCATTER, (DATA, int reduction), (in, out, count, type, reduction),
           SIZED, .reduction = reduction, .peer = UNKNOWN)
COLLECTIVE(GPU_HOOK, ncclReduce, OP_REDUCE, (DATA, int reduction, int root), (in, out, count, type, reduction, root),
           SIZED, .reduction = reduction, .peer = root)
COLLECTIVE(GPU_HOOK, ncclBroadcast, OP_BROADCAST, (DATA, int root), (in, out, count, type, root),
           SIZED, .reduction = UNKNOWN, .peer = root)
COLLECTIVE(HOT_GPU_HOOK, ncclAllGather, OP_ALL_GATHER, (DATA), (in, out, count, type),
           SIZED, .reduction = UNKNOWN, .peer = UNKNOWN)
COLLECTIVE(NEW_GPU_HOOK, ncclAlltoAll, OP_ALL_TO_ALL, (DATA), (in, out, count, type),
           SIZED, .reduction = UNKNOWN, .peer = UNKNOWN)
COLLECTIVE(NEW_GPU_HOOK, ncclGather, OP_GATHER, (DATA, int root), (in, out, count, type, root),
           SIZED, .reduction = UNKNOWN, .peer = root)
COLLECTIVE(NEW_GPU_HOOK, ncclScatter, OP_SCATTER, (DATA, int root), (in, out, count, type, root),
           SIZED, .reduction = UNKNOWN, .peer = root)
PLAIN(GPU_HOOK, ncclBcast, OP_BROADCAST, (void *data, size_t count, int type, int root), (data, count, type, root),
      SIZED, .reduction = UNKNOWN, .peer = root)
PLAIN(GPU_HOOK, ncclSend, OP_SEND, (const void *data, size_t count, int type, int peer), (data, count, type, peer),
      SIZED, .reduction = UNKNOWN, .peer = peer)
PLAIN(GPU_HOOK, ncclRecv, OP_RECV, (void *data, size_t count, int type, int peer), (data, count, type, peer),
      SIZED, .reduction = UNKNOWN, .peer = peer)
PLAIN(NEW_GPU_HOOK, ncclPutSignal, OP_PUT_SIGNAL,
      (const void *data, size_t count, int type, int peer, void *window, size_t offset, int index, int context,
       unsigned flags),
      (data, count, type, peer, window, offset, index, context, flags), SIZED, .reduction = UNKNOWN, .peer = peer)
PLAIN(NEW_GPU_HOOK, ncclSignal, OP_SIGNAL, (int peer, int index, int context, unsigned flags),
      (peer, index, context, flags), .count = UNKNOWN, .type = UNKNOWN, .reduction = UNKNOWN, .peer = peer)
PLAIN(NEW_GPU_HOOK, ncclWaitSignal, OP_WAIT_SIGNAL, (int count, void *signals), (count, signals),
      .count = count, .type = UNKNOWN, .reduction = UNKNOWN, .peer = UNKNOWN)
/* clang-format on */

HOT_GPU_HOOK(ncclGroupStart, (), ()) {
    if (enter_job(FAMILY_NCCL) && thread.group_depth++ == 0)
        record_event(KIND_GROUP_START, FIELDS(call, .site = 0));
    return real();
}

/* Only the outermost end launches anything. */
static bool begin_group_end(unsigned kind) {
    if (!enter_job(FAMILY_NCCL) || !thread.group_depth || --thread.group_depth)
        return false;
    nccl_begin(kind, FIELDS(call, .site = 0));
    if (unlikely(settings.markers)) {
        if (kind == KIND_GROUP_END)
            markers_before_launch();
        else
            markers_cancel();
    }
    return true;
}

static int end_group(unsigned kind, int result, const void *real, const void *caller) {
    bool cancelled = nccl_failed(result) || kind == KIND_GROUP_SIMULATE;
    if (is_watched()) {
        graph_end_group(cancelled);
        end_launch(result);
    }
    if (!nccl_end(kind, result, real, caller))
        return result;
    release_group(cancelled);
    if (thread.group_comms)
        nccl_settle_group(result);
    return result;
}

HOT_GPU_HOOK(ncclGroupEnd, (), ()) {
    return begin_group_end(KIND_GROUP_END) ? end_group(KIND_GROUP_END, real(), real, caller) : real();
}

NEW_GPU_HOOK(ncclGroupSimulateEnd, (void *estimate), (estimate)) {
    return begin_group_end(KIND_GROUP_SIMULATE) ? end_group(KIND_GROUP_SIMULATE, real(estimate), real, caller)
                                                : real(estimate);
}
