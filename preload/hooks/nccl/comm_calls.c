/* NCCL's calls on a whole communicator: those that block for its members, teardown, and async errors. */
#include "preload/hooks/cuda/gpu.h"
#include "preload/hooks/nccl/call.h"
#include "preload/hooks/nccl/create.h"
#include "preload/hooks/shared/errors.h"
#include "preload/observe/sites.h"
#include "preload/record/polls.h"

static void begin(unsigned kind, struct comm *comm, const void *caller) {
    int slot = counted_call_slot(kind);
    int64_t ordinal = comm && slot != UNKNOWN ? ++comm->calls[slot] : 0;
    if (comm && (kind == KIND_ABORT || kind == KIND_REVOKE))
        comm->aborting = true;
    record_slow_call(kind,
                     FIELDS(comm_call, .comm = comm ? comm->id : 0, .ordinal = ordinal, .child = 0,
                            .site = site_here(caller)),
                     NULL);
    thread.in_nccl = true;
}

#define COMM_CALL(hook, name, kind, parameters, arguments) \
    hook(name, parameters, arguments) {                    \
        if (!enter_job(FAMILY_NCCL))                       \
            return real arguments;                         \
        begin(kind, comm_find(handle), caller);            \
        int result = real arguments;                       \
        nccl_end(kind, result, real, caller);              \
        return result;                                     \
    }

COMM_CALL(GPU_HOOK, ncclCommFinalize, KIND_FINALIZE, (void *handle), (handle))
COMM_CALL(NEW_GPU_HOOK, ncclCommRevoke, KIND_REVOKE, (void *handle, int flags), (handle, flags))
COMM_CALL(NEW_GPU_HOOK, ncclCommSuspend, KIND_SUSPEND, (void *handle, int flags), (handle, flags))
COMM_CALL(NEW_GPU_HOOK, ncclCommResume, KIND_RESUME, (void *handle), (handle))
COMM_CALL(NEW_GPU_HOOK, ncclCommWindowRegister, KIND_WINDOW_REGISTER,
          (void *handle, void *buffer, size_t bytes, void **window, int flags),
          (handle, buffer, bytes, window, flags))
COMM_CALL(NEW_GPU_HOOK, ncclDevCommCreate, KIND_DEV_COMM_CREATE, (void *handle, const void *needs, void *out),
          (handle, needs, out))

/* PyTorch's watchdog passes NULL, and may abort a communicator that another thread is destroying. */
static int dispose(unsigned kind, int (*real)(void *), void *handle, const void *caller) {
    if (!enter_job(FAMILY_NCCL))
        return real(handle);
    struct comm *comm = comm_find(handle);
    int64_t id = comm ? comm->id : 0;
    begin(kind, comm, caller);
    int result = real(handle);
    if (nccl_end(kind, result, real, caller) && comm && !nccl_failed(result) &&
        atomic_compare_exchange_strong(&comm->live_id, &id, 0))
        comm_end(comm, COMM_ENDED, 0);
    return result;
}

GPU_HOOK(ncclCommDestroy, (void *handle), (handle)) {
    return dispose(KIND_DESTROY, real, handle, caller);
}

GPU_HOOK(ncclCommAbort, (void *handle), (handle)) {
    return dispose(KIND_ABORT, real, handle, caller);
}

static __attribute__((noinline)) void note_async_answer(struct comm *comm, int state, int64_t answer,
                                                        const void *real, const void *caller) {
    uint64_t key = hash_mix(KIND_ASYNC_ERROR, comm->id);
    atomic_store_explicit(&comm->async_answer, answer, memory_order_relaxed);
    if (state == NCCL_IN_PROGRESS ? !poll_due(key, state) : !poll_changed(key, answer))
        return;
    record_event(KIND_ASYNC_ERROR, FIELDS(answer, .comm = comm->id, .result = state));
    if (nccl_failed(state))
        error_in_nccl("ncclCommGetAsyncError", state, real, caller);
    if (nccl_failed(state) && !comm->described && comm->device != UNKNOWN)
        gpu_record(comm->device);
}

HOT_GPU_HOOK(ncclCommGetAsyncError, (void *handle, int *state), (handle, state)) {
    int result = real(handle, state);
    struct comm *comm = result == 0 && enter_job(FAMILY_NCCL) ? comm_find(handle) : NULL;
    if (!comm)
        return result;
    int64_t answer = atomic_load_explicit(&nccl_async_calls, memory_order_relaxed) << 8 | *state;
    if (unlikely(*state || answer != atomic_load_explicit(&comm->async_answer, memory_order_relaxed)))
        note_async_answer(comm, *state, answer, real, caller);
    if (unlikely(!comm->described) && *state == 0 && !thread.group_depth)
        nccl_describe(comm);
    return result;
}
