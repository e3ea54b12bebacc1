/* The gate that every hook passes: it says whether to record, and starts recording on first use.
 *
 * A process that calls nothing traced has no file and no thread. A network socket gives it a small ring
 * and a file. A GPU, a communicator or a process group makes it a rank, with a whole ring and a heartbeat
 * thread. */
#pragma once

#include "preload/record/ring.h"

__attribute__((cold)) bool enter_job_slowly(void);

/* Each is true if the calling thread may record now. All preserve errno. */

/* For a call of NCCL, CUDA or PyTorch, which makes the process a rank. */
static inline bool enter_job(enum family family) {
    if (unlikely(thread.in_nccl | thread.ours) || unlikely(settings.disabled & family))
        return false;
    return likely(thread.job_epoch == process_epoch()) || enter_job_slowly();
}

/* For a network socket. Starts the heartbeat thread only if a launcher gave the process a rank, since a
 * second thread changes how an ordinary program may fork or unshare. */
bool enter_network(void);

/* Starts no thread. Safe in a signal handler, and false in the child of a vfork. */
bool enter_recording(enum family family);

/* The same, but only if the process records already. */
bool enter_if_recording(enum family family);

/* Whether RANKTRACE_DISABLE leaves it on. Reads the settings on first use. */
bool family_is_on(enum family family);

/* ---- For init/ ---- */

/* How the gate calls the start-up code. init/ fills this in at link time, and not in a constructor: other
 * libraries' constructors run before ours, and may already call hooks. */
extern const struct gate_callbacks {
    bool (*start_recording)(void); /* once in each process, on a private stack; false if it cannot record */
    void (*on_job_call)(void);     /* at each thread's first call of NCCL, CUDA or PyTorch */
    void (*on_network_call)(void); /* at each call on a network socket by any other thread */
} gate_callbacks;

void gate_read_settings(void);

/* These let the gate tell the child of a vfork from its parent. Call the first once, and the second then and
 * in each forked child. */
void gate_map_owner(void);
void gate_claim_process(void);
