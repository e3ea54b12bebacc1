/* NCCL's operations and groups: the hot path. */
#include "preload/hooks/cuda.h"
#include "preload/hooks/nccl.h"
#include "preload/observe/sites.h"

/* An operation that NCCL refuses, or a group that fails or is only simulated, gives its numbers back. */
struct undo {
    struct lane *lane;
    struct position before;
};

static void release_group(bool cancelled) {
    for (struct lane *lane; (lane = thread.group_lanes); lane->in_group = false) {
        thread.group_lanes = lane->next_in_group;
        if (cancelled)
            lane->now = lane->at_group_start;
    }
}

static inline __attribute__((always_inline)) struct lane *lane_of(struct comm *comm, enum operation operation,
                                                                  const struct op_fields *op) {
    if (is_collective(operation))
        return op->count ? &comm->collectives : NULL; /* an empty one launches nothing and needs no peer */
    return is_pairwise(operation) && op->peer >= 0 ? comm_pair_lane(comm, operation, op->peer, 0) : NULL;
}

static inline __attribute__((always_inline)) struct undo
begin_op(enum operation operation, void *handle, struct op_fields op, const void *real, const void *caller) {
    struct undo undo = {0};
    struct comm *comm = nccl_comm(handle, real);
    op.site = site_here(caller);
    op.flags = thread.torch.in_barrier ? OP_IS_BARRIER : 0;
    if (op.reduction > CUSTOM_REDUCTION)
        op.reduction = CUSTOM_REDUCTION;
    if (unlikely(cuda_captures) && cuda_is_capturing((void *)op.stream))
        op.flags |= OP_IS_CAPTURED;
    else if (likely(comm))
        undo.lane = lane_of(comm, operation, &op);
    op.comm = comm ? comm->id : 0;
    if (likely(undo.lane)) {
        undo.before = undo.lane->now;
        if (thread.group_depth && !undo.lane->in_group) {
            undo.lane->in_group = true;
            undo.lane->at_group_start = undo.before;
            undo.lane->next_in_group = thread.group_lanes;
            thread.group_lanes = undo.lane;
        }
        lane_advance(comm, undo.lane, operation, &op);
    }
    cuda_note_stream_work((void *)op.stream);
    nccl_begin(KIND_NCCL_OP + operation, &op, sizeof op);
    return undo;
}

static inline __attribute__((always_inline)) int end_op(enum operation operation, const struct undo *undo,
                                                        int result, const void *real, const void *caller) {
    if (nccl_end(KIND_NCCL_OP + operation, result, real, caller) && unlikely(nccl_failed(result)) &&
        undo->lane)
        undo->lane->now = undo->before;
    return result;
}

/* The last arguments set the record's fields. */
#define OP_HOOK(hook, name, operation, parameters, arguments, ...)                                        \
    hook(name, parameters, arguments) {                                                                   \
        if (!enter_job(FAMILY_NCCL))                                                                      \
            return real arguments;                                                                        \
        struct undo undo = begin_op(                                                                      \
            operation, handle, (struct op_fields){.stream = (int64_t)stream, __VA_ARGS__}, real, caller); \
        return end_op(operation, &undo, real arguments, real, caller);                                    \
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
COLLECTIVE(GPU_HOOK, ncclAllReduce, OP_ALL_REDUCE, (DATA, int reduction), (in, out, count, type, reduction),
           SIZED, .reduction = reduction, .peer = UNKNOWN)
COLLECTIVE(GPU_HOOK, ncclReduceScatter, OP_REDUCE_SCATTER, (DATA, int reduction), (in, out, count, type, reduction),
           SIZED, .reduction = reduction, .peer = UNKNOWN)
COLLECTIVE(GPU_HOOK, ncclReduce, OP_REDUCE, (DATA, int reduction, int root), (in, out, count, type, reduction, root),
           SIZED, .reduction = reduction, .peer = root)
COLLECTIVE(GPU_HOOK, ncclBroadcast, OP_BROADCAST, (DATA, int root), (in, out, count, type, root),
           SIZED, .reduction = UNKNOWN, .peer = root)
COLLECTIVE(GPU_HOOK, ncclAllGather, OP_ALL_GATHER, (DATA), (in, out, count, type),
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

GPU_HOOK(ncclGroupStart, (), ()) {
    if (enter_job(FAMILY_NCCL) && thread.group_depth++ == 0)
        record_event(KIND_GROUP_START, FIELDS(call, 0));
    return real();
}

/* Only the outermost end launches anything. */
static bool begin_group_end(unsigned kind) {
    if (!enter_job(FAMILY_NCCL) || !thread.group_depth || --thread.group_depth)
        return false;
    nccl_begin(kind, FIELDS(call, 0));
    return true;
}

static int end_group(unsigned kind, int result, const void *real, const void *caller) {
    if (!nccl_end(kind, result, real, caller))
        return result;
    release_group(nccl_failed(result) || kind == KIND_GROUP_SIMULATE);
    if (thread.group_comms)
        nccl_settle_group(result);
    return result;
}

GPU_HOOK(ncclGroupEnd, (), ()) {
    return begin_group_end(KIND_GROUP_END) ? end_group(KIND_GROUP_END, real(), real, caller) : real();
}

NEW_GPU_HOOK(ncclGroupSimulateEnd, (void *estimate), (estimate)) {
    return begin_group_end(KIND_GROUP_SIMULATE) ? end_group(KIND_GROUP_SIMULATE, real(estimate), real, caller)
                                                : real(estimate);
}
