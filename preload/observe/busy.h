/* Records that a process which starts no operation is still getting work done, so that --kill-after spares
 * it. One that is idle records nothing. */
#pragma once

/* For the heartbeat, in each round. */
void busy_check(void);
