/* Spreads many small tasks over the cores. */
#pragma once

#include "decoder/base/memory.h"

enum { MAX_WORKERS = MEMORY_ACCOUNTS };

/* `worker` is below MAX_WORKERS, and no two tasks run with the same at once. A task may allocate, use
 * containers of its own, and have one file open. New stb_ds maps race for a seed, but any seed will do. */
typedef void parallel_task(void *context, int worker, size_t index);

/* Runs the task for each index below `count`, and shows progress as `what`. No thread outlives the call, and
 * a few tasks get none. */
void parallel_each(const char *what, size_t count, parallel_task *task, void *context);
