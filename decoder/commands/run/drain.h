#ifndef DECODER_COMMANDS_RUN_DRAIN_H
#define DECODER_COMMANDS_RUN_DRAIN_H

#include "decoder/model/process.h"

/* Moves what a dead process left in its ring to the end of its trace file in `directory`, and removes the
 * ring. After any trouble the ring stays, and readers find it there. */
void drain_ring(const struct process *process, const char *directory);

#endif
