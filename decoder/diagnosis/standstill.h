/* Whether a job is proved stuck, which `run --kill-after` needs before it ends one. That is apart from who is
 * at fault: any finding may go with a job that is stuck, or with one that is only slow. */
#pragma once

#include "decoder/diagnosis/verdict.h"

struct standstill {
    bool is_proved;
    const char *doubt; /* why a job that looks hung may not be, as in "rank 0 is writing"; or NULL */
};

struct standstill standstill_of(const struct verdict *verdict);

/* How long the process has been in its longest wait, or has failed to exit after an uncaught exception. */
int64_t process_held_up_ns(const struct process *process);
