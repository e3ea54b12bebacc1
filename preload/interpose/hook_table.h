/* The table of all hooks: each one's name, its entry points, and the functions that they pass calls on to. */
#pragma once

#include "common/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* A process may hold several copies of NCCL or of the CUDA runtime. Each gets its own entry point;
 * entry 0 is the exported one. Calls into further copies are not traced. */
enum { HOOK_COPIES = 4 };

/* How often a call was left untraced, because its hook served HOOK_COPIES other copies of the library. */
extern _Atomic long hooks_unserved HIDDEN;

struct hook {
    const char *name;
    enum { HOOK_LIBC, HOOK_TORCH, HOOK_GPU_EXPORTED, HOOK_GPU_HIDDEN, HOOK_IN_NCCL } route;
    void *entries[HOOK_COPIES];
    void *_Atomic real[HOOK_COPIES];
    atomic_bool is_bypassed; /* see rebind_past_hook */
};

extern struct hook *const __start_hooks[] __attribute__((visibility("hidden")));
extern struct hook *const __stop_hooks[] __attribute__((visibility("hidden")));

/* Finds the hooks of NCCL, CUDA and PyTorch, but not those of libc. */
struct hook *hook_named(const char *name);
struct hook *hook_in_nccl_named(const char *name);

/* The entry point that passes calls on to `real`, or `real` itself if none is left. */
void *hook_entry_for(struct hook *hook, void *real);
bool hook_owns(const struct hook *hook, const void *address);
