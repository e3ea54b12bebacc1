/* The process of `ranktrace run` that is the command's parent. */
#pragma once

#include "common/settings.h"

enum { STATUS_KILLED_HUNG_JOB = 124, STATUS_CANNOT_START = 125 };

/* Runs the command, forwards signals to it, and ends as it did. A job is ended once it has been proved stuck
 * for `kill_after_ns`, unless that is negative. */
int supervise(char **command, const char *preload, const struct settings *settings, int64_t kill_after_ns);
