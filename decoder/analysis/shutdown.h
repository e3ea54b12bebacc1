/* An orderly shutdown, in which a program ends the ranks that it started, as an inference server does.
 * Such a program may well use SIGKILL, and the ranks go one by one in the middle of their work. */
#pragma once

#include "decoder/job/model.h"

/* In each world that was shut down while all was well: forgets the waits that this cut short, and sets
 * `shut_down_by` and `ended_while_idle` of the ranks that have ended. */
void shutdown_find(const struct run *run);

/* Its latest SIGTERM or SIGINT that it had a handler for, or NULL. */
const struct fact *request_to_end(const struct process *process);
