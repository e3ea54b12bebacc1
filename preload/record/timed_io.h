/* Runs file tasks so that a stalled filesystem cannot hold up a thread of the job.
 *
 * The task runs on a thread that lasts only that long, with descriptors of its own. The caller gives up
 * on it with -ETIMEDOUT after two seconds. Safe in a signal handler; errno is preserved. */
#pragma once

#include "common/files.h"

#include <stdbool.h>
#include <sys/types.h>

file_runner timed_io_run;

/* For the trace folder. While a task that was given up is still under way, this fails at once. */
file_runner timed_io_in_folder;
bool timed_io_is_stuck(void);

/* From now on the calling thread, which is ours, runs the folder's tasks itself, with no timeout. */
void timed_io_run_inline(void);

/* Whether that thread has been waiting for the folder for that long. */
bool timed_io_inline_is_stalled(int64_t ns);
