/* When a process starts and stops recording.
 *
 * A process that calls nothing traced has no file and no thread. A network socket gives it a small ring
 * and a file. A GPU, a communicator or a process group makes it a rank, with a whole ring and a heartbeat
 * thread. */
#pragma once

#include "preload/record/ring.h"

__attribute__((cold)) bool enter_job_slowly(void);

/* Each is true if the calling thread may record now. All preserve errno. */

static inline bool enter_job(enum family family) {
    if (unlikely(thread.in_nccl | thread.ours) || unlikely(settings.disabled & family))
        return false;
    return likely(thread.job_epoch == process_epoch()) || enter_job_slowly();
}

/* For a network socket. That alone does not earn a thread, which would change how an ordinary program may
 * fork or unshare; with a rank's variable it does. */
bool enter_network(void);

/* Starts no thread. Safe in a signal handler, and false in the child of a vfork. */
bool enter_recording(enum family family);

/* The same, but only if the process records already. */
bool enter_if_recording(enum family family);

/* Takes the heartbeat thread away until lifecycle_resume. False if there is none. Both preserve errno. */
bool lifecycle_pause(void);
void lifecycle_resume(void);

bool family_is_on(enum family family);

/* Packs what is left, for a process that a signal is about to end. */
void lifecycle_flush(void);

/* Records the exit, packs what is left and removes the ring; of an uneventful helper, the trace too. Never
 * waits long for a filesystem. */
void lifecycle_exit(int status);
