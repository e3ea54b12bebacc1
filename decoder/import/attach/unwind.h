/* Native stacks of another process's threads, by libdw. */
#pragma once

#include "decoder/import/attach/target.h"

/* An array, innermost first, that lasts until the next call. A thread that sleeps is left alone unless its
 * stack cannot be followed otherwise. Sets target->attached.ptrace_error if it had to be stopped and could
 * not be. */
uintptr_t *unwind_addresses(struct target *target, pid_t tid);

/* Records that stack as a site, or gives 0. Sets target->communicates by what it finds. */
int64_t unwind_thread(struct target *target, pid_t tid);
