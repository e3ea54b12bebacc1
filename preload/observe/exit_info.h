/* What explains an exit or a kill: uncaught Python exceptions and the OOM killer's counter. */
#pragma once

#include "common/records.h"

#include <sys/types.h>

/* Does nothing without a running interpreter. Not for signal handlers. */
void exit_info_watch_python(void);

/* Whether this is a Python process that was given a rank, whose failure deserves a file of its own. */
bool exit_info_is_python_rank(void);

/* `pid` is the child that was killed, or 0. Preserves errno. */
void exit_info_record_oom(enum oom_moment moment, pid_t pid);
