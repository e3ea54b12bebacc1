/* Finds a job's processes, and tells its ranks from launchers and workers. */
#pragma once

#include "decoder/import/attach/target.h"

/* An array of the job's processes among and below `given`; or, if that is empty, of all this user's jobs. */
pid_t *find_processes(pid_t *given);
bool has_communication_threads(pid_t pid);
void roles_assign(struct target **targets);
