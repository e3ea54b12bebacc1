/* What the commands that show one run share: reading it, and the file that they write. */
#pragma once

#include "decoder/cli/command.h"
#include "decoder/diagnosis/verdict.h"

#include <stdio.h>

/* The verdict on the run with this id, or on the newest. `operations` are shared among the processes, though
 * each gets RECENT_OPERATIONS at least. NULL after a complaint. */
const struct verdict *read_verdict(int count, char **paths, const char *run_id, uint64_t operations,
                                   bool wants_stragglers);

/* Has `put` write to the file at `path`, or to stdout for "-". Returns the exit status. */
int write_output(const char *path, void (*put)(FILE *out, const struct verdict *verdict),
                 const struct verdict *verdict);
