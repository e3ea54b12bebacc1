/* Keeps the traces of one job on one host within RANKTRACE_HOST_MB, and within a quarter of the room that the
 * disk has for them.
 *
 * Nobody holds the total. Each process looks at the folder after it has written some more, and drops, in this
 * order: the traces of helpers that have ended, older generations, and its own older history. A rank's newest
 * file is never dropped. What goes is recorded in a notice. */
#pragma once

#include "common/writer.h"

/* For the packer, after each round. May lower or raise writer->max_bytes. */
void budget_keep(struct writer *writer);

/* Helpers that each write little add up. So for one in a few this is true, and its next round looks. */
bool budget_count_new_process(void);
