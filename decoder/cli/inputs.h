/* From a command's operands and this host to a diagnosis. What cannot be used ends the command. */
#pragma once

#include "decoder/diagnosis/diagnose.h"

/* An empty catalog, with the options that come from the environment. */
struct catalog *new_catalog(void);
const char *default_folder(void);

/* Catalogues PATH operands, or the default folder. It holds a trace at least. */
struct catalog *open_traces(int count, char **paths);

/* With this host's clocks as they are now, its /proc and its binaries. */
struct diagnosis *diagnose_here(struct inputs inputs);

/* Reads at least the last `operations` of each process, and compacts none. */
struct diagnosis *diagnose_whole(const struct catalog *catalog, uint64_t operations);

/* The run with this id, or the newest if `id` is NULL; and its verdict. */
const struct run *choose_run(const struct model *model, const char *id);
const struct verdict *choose_verdict(struct diagnosis *diagnosis, const char *id);

int verdict_exit_status(const struct verdict *verdict);
