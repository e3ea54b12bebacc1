/* Records the start and the result of a call into NCCL. */
#pragma once

#include "preload/interpose/hook.h"
#include "preload/record/gate.h"

/* Counts the calls that answered "in progress", so that the next poll of ncclCommGetAsyncError is recorded
 * even if it agrees with the one before. */
extern _Atomic int64_t nccl_async_calls HIDDEN;

static inline bool nccl_failed(int result) {
    return result != 0 && result != NCCL_IN_PROGRESS;
}

static inline __attribute__((always_inline)) void nccl_begin(unsigned kind, const void *fields,
                                                             size_t bytes) {
    record_call(kind, fields, bytes);
    thread.in_nccl = true;
}

__attribute__((cold)) void nccl_note_result(unsigned kind, int result, const void *real, const void *caller);

/* False if the process forked during the call and this is the child. */
static inline __attribute__((always_inline)) bool nccl_end(unsigned kind, int result, const void *real,
                                                           const void *caller) {
    thread.in_nccl = false;
    if (!record_return(result))
        return false;
    if (unlikely(result))
        nccl_note_result(kind, result, real, caller);
    return true;
}
