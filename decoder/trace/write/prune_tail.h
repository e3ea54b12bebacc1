/* Finds the records of a tail that the model would make nothing of. */
#pragma once

#include "common/records.h"

/* Turns them into `ring-mark` records. `records` is an array. */
void prune_tail(struct record *records);
