/* Snapshots of a process's threads and children, in the records that the library writes at a stall. */
#pragma once

#include "decoder/import/attach/target.h"

void threads_record(struct target *target, int64_t number);

/* The second records how often each thread has run since the first. */
void wakeups_start(struct target *target);
void wakeups_record(struct target *target);
