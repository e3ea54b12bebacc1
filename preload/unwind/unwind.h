/* Native stacks of this process. unwind.c has these functions for x86-64, and aarch64.c for aarch64.
 *
 * In a stack, entry 0 is an exact pc and the others are return addresses minus one, so every entry
 * can be looked up as it is. (A frame that a signal interrupted has its exact pc too.) The innermost
 * frame comes first. A stack may stop short; it holds no guessed frames. On aarch64 it may lack a
 * frame, and native_open has nothing to do.
 *
 * Every function preserves errno and leaves no descriptor open. All but native_open may be called from
 * several threads at once and take no loader lock. Beyond four callers at a time, the unwinders give the
 * innermost pc only and native_describe fails. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

/* Loads libunwind out of the job's sight; linking it would capture the host's _Unwind_* calls. `find_symbol`
 * is the real dlsym. Call it once, outside signal handlers. Until it has returned true, the unwinders give
 * the innermost pc only. It briefly runs a child that wait() does not see, and registers fork handlers. */
bool native_open(void *(*find_symbol)(void *handle, const char *name));
bool native_is_open(void);

/* Unwinds another thread that is blocked in a system call, without interrupting it. `sp` and `pc` come
 * from /proc/self/task/TID/syscall. It is safe if the thread wakes or exits meanwhile, but the result is
 * then stale: read that file again afterwards to find out. Returns the number of entries stored. */
size_t native_unwind_sleeper(uintptr_t sp, uintptr_t pc, uintptr_t *pcs, size_t capacity);

/* Unwinds the calling thread from a signal handler's context. Async-signal-safe; survives a wild pc and
 * a smashed or overflowed stack. Returns the number of entries stored. */
size_t native_unwind_context(const ucontext_t *context, uintptr_t *pcs, size_t capacity);
