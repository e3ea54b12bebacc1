/* Macros that declare the hooks of CUDA. One call has up to four names: the runtime's and the driver's, which
 * are called twins here, each with a form for the per-thread default stream. */
#pragma once

#include "preload/hooks/cuda/device.h"
#include "preload/hooks/shared/errors.h"
#include "preload/interpose/hook.h"
#include "preload/record/gate.h"

static inline int cuda_check(const char *call, int result, const void *caller) {
    if (unlikely(result) && result != CUDA_NOT_READY && enter_job(FAMILY_CUDA))
        error_in_cuda(call, result, 0, caller);
    return result;
}

/* The macros below define several hooks with one body. It follows the macro, and also gets
 * `null_stream`: what stream 0 means to this caller. */
#define SHARED_BODY(name, parameters)                             \
    static inline __attribute__((always_inline)) int name##_body( \
        int(*real) parameters, void *caller UNUSED, int64_t null_stream UNUSED PREPEND_COMMA parameters)

#define RUNTIME_ENTRY(hook, symbol, name, null_stream, parameters, arguments)  \
    hook(symbol, parameters, arguments) {                                      \
        return name##_body(real, caller, null_stream PREPEND_COMMA arguments); \
    }

#define DRIVER_ENTRY(symbol, name, null_stream, parameters, arguments)         \
    NEW_GPU_HOOK(symbol, parameters, arguments) {                              \
        if (settings.disabled & FAMILY_DRIVER)                                 \
            return real arguments;                                             \
        cuda_driver_note_device();                                             \
        return name##_body(real, caller, null_stream PREPEND_COMMA arguments); \
    }

#define RUNTIME_ENTRIES(hook, name, suffix, ...)                \
    RUNTIME_ENTRY(hook, name, name, STREAM_LEGACY, __VA_ARGS__) \
    RUNTIME_ENTRY(hook, name##suffix, name, STREAM_PER_THREAD, __VA_ARGS__)

#define DRIVER_ENTRIES(symbol, name, suffix, ...)          \
    DRIVER_ENTRY(symbol, name, STREAM_LEGACY, __VA_ARGS__) \
    DRIVER_ENTRY(symbol##suffix, name, STREAM_PER_THREAD, __VA_ARGS__)

#define WITH_BODY(name, parameters, entries) \
    SHARED_BODY(name, parameters);           \
    entries SHARED_BODY(name, parameters)

/* A call of the runtime or of the driver, and its form for code built with --default-stream per-thread. */
#define STREAM_HOOKS(name, suffix, parameters, arguments) \
    WITH_BODY(name, parameters, RUNTIME_ENTRIES(GPU_HOOK, name, suffix, parameters, arguments))
#define DRIVER_STREAM_HOOKS(name, suffix, parameters, arguments) \
    WITH_BODY(name, parameters, DRIVER_ENTRIES(name, name, suffix, parameters, arguments))

/* A call of the runtime, and its twin in the driver, which has the same parameters. */
#define TWINS(hook, name, twin, parameters, arguments)                              \
    WITH_BODY(name, parameters,                                                     \
              RUNTIME_ENTRY(hook, name, name, STREAM_LEGACY, parameters, arguments) \
                  DRIVER_ENTRY(twin, name, STREAM_LEGACY, parameters, arguments))
#define TWIN_HOOKS(...) TWINS(GPU_HOOK, __VA_ARGS__)
#define HOT_TWIN_HOOKS(...) TWINS(HOT_GPU_HOOK, __VA_ARGS__)
#define NEW_TWIN_HOOKS(...) TWINS(NEW_GPU_HOOK, __VA_ARGS__)

/* The same, each with its per-thread form. */
#define STREAM_TWINS(hook, name, twin, parameters, arguments)           \
    WITH_BODY(name, parameters,                                         \
              RUNTIME_ENTRIES(hook, name, _ptsz, parameters, arguments) \
                  DRIVER_ENTRIES(twin, name, _ptsz, parameters, arguments))
#define TWIN_STREAM_HOOKS(...) STREAM_TWINS(GPU_HOOK, __VA_ARGS__)
#define HOT_TWIN_STREAM_HOOKS(...) STREAM_TWINS(HOT_GPU_HOOK, __VA_ARGS__)
#define NEW_TWIN_STREAM_HOOKS(...) STREAM_TWINS(NEW_GPU_HOOK, __VA_ARGS__)

#define STREAM(stream) ((stream) ? (int64_t)(stream) : null_stream)
