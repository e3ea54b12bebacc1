/* Who is still to connect to a store that a program has opened by hand. */
#pragma once

#include "decoder/job/model.h"

/* For a WAIT_WORKERS outside init_process_group: the ranks of the run's other worlds that have not got
 * through to its port. That they are the ones it waits for is a guess. */
struct rank **store_absent_strangers(const struct wait *wait);
