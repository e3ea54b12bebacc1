/* Counts what the recorder's full tables drop. */
#pragma once

#include "common/overflow.h"
#include "common/records.h"

#include <stdbool.h>
#include <stdint.h>

/* One more did not fit into a table of `limit`. Returns whether it is the first. It only touches memory, so
 * it may be called from anywhere, even before the process records. */
__attribute__((cold)) bool overflow_count(enum overflow table, int64_t limit);

/* Whether the table's count has changed since the last call. `fields` gets it. */
bool overflow_take_change(enum overflow table, struct overflow_fields *fields);
