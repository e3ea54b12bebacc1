/* Finds the records of a tail that the model would make nothing of. */
#ifndef DECODER_TRACE_WRITE_PRUNE_TAIL_H
#define DECODER_TRACE_WRITE_PRUNE_TAIL_H

#include "common/records.h"

/* Turns them into `ring-mark` records. `records` is an array. */
void thin_out(struct record *records);

#endif
