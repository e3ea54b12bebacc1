#include "preload/hooks/nccl/call.h"

#include "preload/hooks/shared/errors.h"

_Atomic int64_t nccl_async_calls;

void nccl_note_result(unsigned kind, int result, const void *real, const void *caller) {
    if (result == NCCL_IN_PROGRESS)
        nccl_async_calls++;
    else
        error_in_nccl(kind_info(kind)->name, result, real, caller);
}
