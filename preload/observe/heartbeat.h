/* The library's one thread: it packs the ring, renews the pulse and takes snapshots of a stall. */
#ifndef PRELOAD_OBSERVE_HEARTBEAT_H
#define PRELOAD_OBSERVE_HEARTBEAT_H

#include <stdbool.h>
#include <stdint.h>

void heartbeat_start(void);

/* Packs on the calling thread, and notes a warning if the file cannot be written. */
bool heartbeat_pack(uint32_t pulse_flags);

/* Asks for an early round. False if there is no thread. */
bool heartbeat_hurry(void);

/* Asks for a last round that closes the file, and waits a second at most, so that a stalled
 * filesystem cannot hold up an exit. False if there is no thread. */
bool heartbeat_finish(void);
bool heartbeat_closed_file(void);

/* Ends the thread for good. The job's own threads pack from then on. */
void heartbeat_retire(void);

#endif
