/* What the hooks of CUDA share, and what those of NCCL need from them. */
#ifndef PRELOAD_HOOKS_CUDA_H
#define PRELOAD_HOOKS_CUDA_H

#include "preload/hooks/errors.h"
#include "preload/lifecycle.h"
#include "preload/loader/hook.h"
#include "preload/record/polls.h"

/* Graph captures in progress, on any thread. */
extern atomic_int cuda_captures;
bool cuda_is_capturing(void *stream);

extern atomic_bool cuda_streams_are_polled;

/* The default streams of all devices share a key. A poll's answer includes the device. */
static inline uint64_t cuda_stream_key(void *stream) {
    return (uintptr_t)stream <= STREAM_PER_THREAD ? STREAM_LEGACY : (uintptr_t)stream;
}

/* After new work, "done" is news again. */
static inline void cuda_note_stream_work(void *stream) {
    if (unlikely(atomic_load_explicit(&cuda_streams_are_polled, memory_order_relaxed)))
        poll_forget(cuda_stream_key(stream));
}

static inline int cuda_check(const char *call, int result, const void *caller) {
    if (unlikely(result) && result != CUDA_NOT_READY && enter_job(FAMILY_CUDA))
        error_in_cuda(call, result, 0, caller);
    return result;
}

/* Defines a hook and its twin for code built with --default-stream per-thread. The body follows, and
 * gets `null_stream`: what stream 0 means to this caller. */
#define STREAM_HOOKS(name, suffix, parameters, arguments)                                                 \
    static inline int name##_body(int(*real) parameters, void *caller, int64_t null_stream,               \
                                  UNPACK parameters);                                                     \
    GPU_HOOK(name, parameters, arguments) {                                                               \
        return name##_body(real, caller, STREAM_LEGACY, UNPACK arguments);                                \
    }                                                                                                     \
    GPU_HOOK(name##suffix, parameters, arguments) {                                                       \
        return name##_body(real, caller, STREAM_PER_THREAD, UNPACK arguments);                            \
    }                                                                                                     \
    static inline int name##_body(int(*real) parameters, void *caller UNUSED, int64_t null_stream UNUSED, \
                                  UNPACK parameters)

#define STREAM(stream) ((stream) ? (int64_t)(stream) : null_stream)

#endif
