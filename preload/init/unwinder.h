/* Loads the unwinder on a thread of its own. On one of the job's that would erase a pending dlerror(), and
 * could deadlock with a library's constructor that waits for this thread. */
#pragma once

/* Waits a quarter of a second at most. The process must be recording. */
void unwinder_load(void);
