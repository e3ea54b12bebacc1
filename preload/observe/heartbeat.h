/* The library's one thread: it packs the ring, renews the heartbeat and takes snapshots of a stall. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The thread calls `before_beat` before it renews the heartbeat, so that what the callback records is known
 * to be current as of that heartbeat. */
void heartbeat_start(void (*before_beat)(void));

/* Asks for an early round. False if there is no thread. */
bool heartbeat_hurry(void);

/* Asks for a last round with those `heartbeat_flags`, and waits a second at most, so that a stalled
 * filesystem cannot hold up an exit. False if there is no thread. */
bool heartbeat_finish(uint32_t heartbeat_flags);
bool heartbeat_packed_all(void);

/* The thread must not keep a process alive whose main thread has called pthread_exit. So it ends then, and
 * the job's own threads do the packing. A forked child has a new main thread. */
void heartbeat_main_thread_ends(void);
void heartbeat_main_thread_begins(void);

/* Ends the thread for the length of a call that needs a process to have only one. True if it was there.
 * Both are for the job's threads, and preserve errno. */
bool heartbeat_pause(void);
void heartbeat_resume(void);
