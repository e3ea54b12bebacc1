/* The CUDA runtime's calls that matter only when they fail. */
#include "preload/hooks/cuda.h"

/* An allocator that runs out frees its cache and tries again, so the next success is recorded too. */
static int allocated(const char *call, int result, size_t bytes, const void *caller) {
    if ((result || thread.allocation_failed) && enter_job(FAMILY_CUDA)) {
        error_in_cuda(call, result, bytes, caller);
        thread.allocation_failed = result != 0;
    }
    return result;
}

#define ALLOCATOR(hook, name, parameters, arguments)            \
    hook(name, parameters, arguments) {                         \
        return allocated(#name, real arguments, bytes, caller); \
    }

ALLOCATOR(GPU_HOOK, cudaMalloc, (void **memory, size_t bytes), (memory, bytes))
ALLOCATOR(GPU_HOOK, cudaMallocHost, (void **memory, size_t bytes), (memory, bytes))
ALLOCATOR(GPU_HOOK, cudaMallocManaged, (void **memory, size_t bytes, unsigned flags), (memory, bytes, flags))
ALLOCATOR(GPU_HOOK, cudaHostAlloc, (void **memory, size_t bytes, unsigned flags), (memory, bytes, flags))
ALLOCATOR(GPU_HOOK, cudaHostRegister, (void *memory, size_t bytes, unsigned flags), (memory, bytes, flags))
ALLOCATOR(NEW_GPU_HOOK, cudaMallocAsync, (void **memory, size_t bytes, void *stream), (memory, bytes, stream))
ALLOCATOR(NEW_GPU_HOOK, cudaMallocAsync_ptsz, (void **memory, size_t bytes, void *stream),
          (memory, bytes, stream))
