/* A stopped process cannot say so, and once it is killed nothing else does. So the ranks of its host, which
 * find it by its ring, record it. */
#pragma once

#include <stdint.h>

/* For the heartbeat thread. It looks only while this process makes no progress. */
void stopped_peers_check(int64_t last_progress_ns);
