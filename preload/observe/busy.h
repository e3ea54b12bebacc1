/* Records that a process which starts no operation is still getting work done, so that --kill-after spares
 * it. One that is idle records nothing. */
#ifndef PRELOAD_OBSERVE_BUSY_H
#define PRELOAD_OBSERVE_BUSY_H

/* For the heartbeat, in each round. */
void busy_check(void);

#endif
