/* Keeps the library's own threads from disturbing the job. Raw system calls only. */
#pragma once

#include "common/raw.h"

#include <sys/types.h>

#define SYS_close_range_ 436

/* Gives the calling thread an empty table of descriptors, so that it neither takes numbers from the job
 * nor loses its own to the job's closefrom or dup2. Before Linux 5.9 this does nothing. */
static inline void own_thread_drop_descriptors(void) {
    enum { UNSHARE_DESCRIPTORS = 2 };
    RAW(close_range_, 0, ~0U, UNSHARE_DESCRIPTORS);
}

/* Waits until a joined thread is really gone. For an instant it still counts for unshare, and in /proc. */
static inline void own_thread_await_exit(pid_t tid) {
    enum { MOST_TRIES = 20000, PAUSE_NS = 20000 };
    long pid = RAW(getpid);
    for (int tries = 0; tries < MOST_TRIES && RAW(tgkill, pid, tid, 0) == 0; tries++)
        raw_sleep(PAUSE_NS);
}
