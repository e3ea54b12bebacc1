/* Declares hooks. A call reaches one in three ways: through an exported name, through a pointer that
 * our dlsym handed out, or through a caller's GOT slot that rebind.c rewrote.
 *
 * The body that follows a declaration is an ordinary function with two more parameters: `real`, the
 * function to pass the call on to, and `caller`, the return address. */
#pragma once

#include "preload/interpose/hook_table.h"

#define UNPACK(...) __VA_ARGS__

#define HOOK_BODY(type, id, parameters)          \
    static inline __attribute__((always_inline)) \
    type trace_##id(type(*real) parameters, void *caller UNUSED PREPEND_COMMA parameters)
#define PREPEND_COMMA(...) , ##__VA_ARGS__

#define HOOK_ENTRY(copy, type, id, parameters, arguments)                                                    \
    static type entry##copy##_##id parameters {                                                              \
        return trace_##id(hook_real(&hook_##id, copy), __builtin_return_address(0) PREPEND_COMMA arguments); \
    }

#define HOOK_ROW(id, symbol, its_route, ...)                                                         \
    static struct hook hook_##id = {.name = (symbol), .route = (its_route), .entries = __VA_ARGS__}; \
    static struct hook *const row_##id __attribute__((used, section("hooks"))) = &hook_##id;

#define HOOK_EXPORT(id, symbol, ...)                           \
    extern __typeof__(entry0_##id) export_##id __asm__(symbol) \
        __attribute__((alias("entry0_" #id), visibility("default"), ##__VA_ARGS__));

#define SINGLE_HOOK(route, symbol, type, id, parameters, arguments) \
    static struct hook hook_##id;                                   \
    HOOK_BODY(type, id, parameters);                                \
    HOOK_ENTRY(0, type, id, parameters, arguments)                  \
    HOOK_ROW(id, symbol, route, {entry0_##id})                      \
    HOOK_EXPORT(id, symbol)                                         \
    HOOK_BODY(type, id, parameters)

#define GPU_ENTRIES(route, name, parameters, arguments) \
    static struct hook hook_##name;                     \
    HOOK_BODY(int, name, parameters);                   \
    HOOK_ENTRY(0, int, name, parameters, arguments)     \
    HOOK_ENTRY(1, int, name, parameters, arguments)     \
    HOOK_ENTRY(2, int, name, parameters, arguments)     \
    HOOK_ENTRY(3, int, name, parameters, arguments)     \
    HOOK_ROW(name, #name, route, {entry0_##name, entry1_##name, entry2_##name, entry3_##name})

#define LIBC_HOOK(type, name, parameters, arguments) \
    SINGLE_HOOK(HOOK_LIBC, #name, type, name, parameters, arguments)

/* For a libc function, but only as a shared NCCL calls it. Nothing is exported. */
#define IN_NCCL_HOOK(type, name, parameters, arguments)  \
    static struct hook hook_##name;                      \
    HOOK_BODY(type, name, parameters);                   \
    HOOK_ENTRY(0, type, name, parameters, arguments)     \
    HOOK_ROW(name, #name, HOOK_IN_NCCL, {entry0_##name}) \
    HOOK_BODY(type, name, parameters)

/* For a name that every supported release of NCCL or CUDA has. */
#define GPU_HOOK(name, parameters, arguments)                   \
    GPU_ENTRIES(HOOK_GPU_EXPORTED, name, parameters, arguments) \
    HOOK_EXPORT(name, #name)                                    \
    HOOK_BODY(int, name, parameters)

/* For one that PyTorch calls around every collective. Its own code fills the instruction TLB in between, so
 * each page of ours costs a miss: these share a few. */
#define HOT_GPU_HOOK(name, parameters, arguments)                      \
    static __attribute__((hot, flatten)) int entry0_##name parameters; \
    GPU_ENTRIES(HOOK_GPU_EXPORTED, name, parameters, arguments)        \
    HOOK_EXPORT(name, #name, hot)                                      \
    HOOK_BODY(int, name, parameters)

/* For a newer name. An export would make it look present in a release that lacks it. */
#define NEW_GPU_HOOK(name, parameters, arguments)             \
    GPU_ENTRIES(HOOK_GPU_HIDDEN, name, parameters, arguments) \
    HOOK_BODY(int, name, parameters)

/* Ends the process as the loader would if nothing defines the name. */
__attribute__((cold)) void *hook_resolve(struct hook *hook);

static inline void *hook_real(struct hook *hook, unsigned copy) {
    void *real = atomic_load_explicit(&hook->real[copy], memory_order_relaxed);
    return __builtin_expect(real != NULL, 1) ? real : hook_resolve(hook);
}

/* Resolves libc's functions now, since a signal handler or a forked child cannot. */
void hooks_resolve_libc(void);
