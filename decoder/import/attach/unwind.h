/* Native stacks of another process's threads, by libdw. */
#pragma once

#include "decoder/import/attach/target.h"

/* Records the stack as a site, or gives 0. A thread that sleeps is left alone unless its stack cannot be
 * followed otherwise. Sets target->communicates by what it finds, and target->attached.ptrace_error if the
 * thread had to be stopped and could not be. */
int64_t unwind_thread(struct target *target, pid_t tid);
