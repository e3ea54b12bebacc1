/* The library's one thread: it packs the ring, renews the heartbeat and takes snapshots of a stall. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void heartbeat_start(void);

/* Asks for an early round. False if there is no thread. */
bool heartbeat_hurry(void);

/* Asks for a last round with those `heartbeat_flags`, and waits a second at most, so that a stalled
 * filesystem cannot hold up an exit. False if there is no thread. */
bool heartbeat_finish(uint32_t heartbeat_flags);
bool heartbeat_packed_all(void);

/* Ends the thread. The job's own threads pack from then on. */
void heartbeat_retire(void);

/* Ends the thread for the length of a call that needs a process to have only one. True if it was there. */
bool heartbeat_pause(void);
void heartbeat_resume(void);
