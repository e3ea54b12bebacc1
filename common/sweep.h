/* Finds the rings of this user's dead processes, and folds them into their traces. There is no daemon, so
 * whoever still lives on the node does it: ranks, parents, new processes and `ranktrace run`. */
#pragma once

#include "common/fold.h"

#include <stdbool.h>
#include <sys/types.h>

struct sweep {
    const struct identity *here;
    struct folder_access access;
    pid_t only_pid;      /* or 0 */
    int64_t deadline_ns; /* monotonic; the rest is left for the next sweep */
    bool has_stalled;    /* set if a folder did not answer, which ends the sweep */
};

/* The folder must be local: elsewhere a ring's lock says nothing. One thread of a process at a time. */
void sweep_folder(struct sweep *sweep, const char *folder);

/* Those of temporary_folder() that are local. */
void sweep_temporary_folders(struct sweep *sweep);

/* How long to wait after a sweep that took this much CPU time. */
int64_t sweep_pause_ns(int64_t cpu_ns);
