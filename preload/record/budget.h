/* Keeps the traces of one job on one host within RANKTRACE_HOST_MB, and within a quarter of the room that the
 * disk has for them.
 *
 * No process keeps a running total. Each process looks at the folder after it has written some more, and
 * drops, in this order: the traces of helpers that have ended, older generations, and its own older history.
 * A rank's newest file is never dropped. What goes is recorded in a notice. */
#pragma once

#include "common/writer.h"

/* For the packer, after each round. May lower or raise writer->max_bytes. */
void budget_keep(struct writer *writer);

/* Many helpers that each write little add up. So this is true for one new process in 16, whose next round
 * then scans the folder. */
bool budget_count_new_process(void);
