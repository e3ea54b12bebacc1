/* The stack of a process that is about to end, even if libunwind was never loaded. */
#pragma once

#include "preload/unwind/unwind.h"

/* As native_unwind_context. If native_open was never called, a child that wait() does not see calls it, and
 * is given four seconds. */
size_t native_unwind_on_crash(const ucontext_t *context, uintptr_t *pcs, size_t capacity,
                              void *(*find_symbol)(void *handle, const char *name));
