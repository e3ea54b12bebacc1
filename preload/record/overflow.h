/* Counts what the recorder's full tables drop. */
#pragma once

#include "common/overflow.h"

#include <stdbool.h>
#include <stdint.h>

/* One more did not fit into a table of `limit`. Returns whether it is the first. It only touches memory, so
 * it may be called from anywhere, even before the process records. */
__attribute__((cold)) bool overflow_count(enum overflow table, int64_t limit);

/* Records the counts that have changed. The packer does so in each round. */
void overflow_record(void);
