/* How often the kernel has killed for want of memory in the calling process's cgroup. */
#pragma once

#include "common/records.h"

enum { CGROUP_NAME_BYTES = 256 };

/* Fills `kills`, `limit` and `peak`. Where the cgroup has no counter, this gives the host's, and `cgroup`
 * is "". False if there is neither. Allocates nothing. */
bool oom_read(struct oom_fields *fields, char cgroup[CGROUP_NAME_BYTES]);
