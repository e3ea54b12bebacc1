/* The CUDA runtime's streams and events: what tells us which operations have finished. */
#pragma once

#include "common/records.h"
#include "preload/record/polls.h"
#include "preload/record/state.h"

/* Graph captures in progress, on any thread. */
extern atomic_int cuda_captures HIDDEN;
void cuda_begin_capture(const void *real);
bool cuda_is_capturing(void *stream);

extern atomic_bool cuda_streams_are_polled HIDDEN;

/* The default streams of all devices share a key. A poll's answer includes the device. */
static inline uint64_t cuda_stream_key(void *stream) {
    return (uintptr_t)stream <= STREAM_PER_THREAD ? STREAM_LEGACY : (uintptr_t)stream;
}

/* After new work on the stream, the next "done" is recorded again. */
static inline void cuda_note_stream_work(void *stream) {
    if (unlikely(atomic_load_explicit(&cuda_streams_are_polled, memory_order_relaxed)))
        poll_forget(cuda_stream_key(stream));
}
