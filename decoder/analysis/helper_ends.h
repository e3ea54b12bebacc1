/* How a rank's helpers ended, and whether that can matter: it does only if the rank waits for a helper, or
 * fails because of one. */
#pragma once

#include "decoder/analysis/exit_info.h"

/* A helper that crashed, was killed from outside or exited with an error. */
struct helper_end {
    struct process *process; /* NULL if it left no trace */
    struct process *parent;  /* the rank, or another helper */
    int pid, status;         /* as from wait() */
    int64_t ns;              /* when it ended, or the latest that it can have; 0 if that is unknown */
    int64_t collected_ns;    /* when its parent learnt of it, or 0 */
};

/* The one that the rank gave up over, or NULL. */
const struct helper_end *helper_behind_exit(const struct exit_info *exit);

/* Whether it gave up in a library that passes on the errors of helpers, or left no word of why. */
bool exit_may_pass_on_error(const struct exit_info *exit);

/* Whether it is blocked in a way that a helper could end, as far as can be seen. */
bool may_wait_for_helper(const struct process *process);

/* An array of those that the rank may be waiting for in vain, the latest first. */
struct helper_end *helpers_awaited(struct process *process);

bool helper_died(const struct helper_end *end); /* of a fault or SIGKILL, as opposed to exiting */
