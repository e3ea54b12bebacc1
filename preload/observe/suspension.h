/* Notices that the whole process did not run for a while, as after SIGSTOP or in a frozen cgroup: the
 * heartbeat thread then comes late. Only that thread calls these. */
#pragma once

#include <stdint.h>

/* When the thread starts. */
void suspension_start(void);

/* Each records a suspension since the last call, if there was one. */
void suspension_check_sleep(int64_t planned_ns);
void suspension_check_work(void);

/* The time of the last progress, moved on by the suspensions since. */
int64_t suspension_idle_since_ns(int64_t last_progress_ns);
