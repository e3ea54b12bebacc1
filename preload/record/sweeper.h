/* When a traced process folds the rings of dead ones; see common/sweep.h. Each needs a large stack. */
#pragma once

#include <sys/types.h>

/* Sweeps where this job's rings go, for the ring of one pid or, with 0, for any. */
void sweeper_run(pid_t pid);

/* For a rank's heartbeat, in each round. It also takes what earlier jobs left in temporary folders. */
void sweeper_run_if_due(void);
