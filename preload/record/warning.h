/* The one line that the library may add to a process's stderr. */
#pragma once

#include <stdbool.h>

/* Notes "what detail: error", if it is the process's first warning. Any thread. `error` may be 0. */
void warning_note(const char *what, const char *detail, int error);
bool warning_was_noted(void);

/* Prints a noted warning. For the job's threads only: the heartbeat thread has no stderr. */
void warning_print(void);
