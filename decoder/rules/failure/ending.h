/* How a process ended, and whether an earlier error can be the reason. */
#pragma once

#include "decoder/job/model.h"

enum ending_kind {
    ENDING_NONE, /* alive, or its end was not seen */
    ENDING_CLEAN,
    ENDING_ERROR, /* an exit status or an uncaught exception */
    ENDING_CRASH,
    ENDING_KILLED,
};

struct ending {
    struct process *process;
    enum ending_kind kind;
    int64_t ns; /* when it began to fail. For a kill that only a parent saw, the latest it can have been. */
    int number; /* the signal of a crash or kill; 0 for a kill by Ray */
    int sender; /* the pid that sent it, if the process itself learned that; else UNKNOWN */
    const struct fact *signal, *exception; /* or NULL */
    const struct stack *traceback;         /* or NULL */
};

struct ending ending_of(struct process *process);
bool signal_is_fault(int number);
bool signal_is_request(int64_t number); /* to end, as launchers and people send it */

/* By an exit status, an exception or abort(): the ways in which a program gives up after an error. */
bool ending_gave_up(const struct ending *ending);

/* Whether it gave up over something that happened at `ns`, in a call from `site`. */
bool ending_follows(const struct ending *ending, int64_t ns, int64_t site);

/* The same, but without the benefit of the doubt: for errors that programs commonly ignore. */
bool ending_follows_closely(const struct ending *ending, int64_t ns, int64_t site);

/* Whether work that the process began after `ns` has succeeded. */
bool recovered_after(const struct process *process, int64_t ns);

/* "raised KeyError at train.py:12", or its status; NULL if it has not ended. */
char *ending_phrase(const struct ending *ending);
