/* Records where the main thread is once it has not run at all for a while, and when it runs again. That shows
 * a wait in a call that has no hook, and how long it has lasted. */
#pragma once

/* Until this is called, blocked_check does nothing. */
void blocked_watch(void);

/* For the heartbeat thread, in each round. */
void blocked_check(void);
