/* Finds the records of a tail that cannot change a verdict, so that it can do without them. */
#pragma once

#include "common/records.h"

/* Turns them into `ring-mark` records. `records` is an array. */
void prune_tail(struct record *records);
