/* Tells a helper, such as a download tool or a loader's worker, from a rank, and whether its trace says
 * anything that a verdict could need. */
#pragma once

#include "common/records.h"

/* It uses a GPU, a communicator or a process group. */
void helper_becomes_rank(void);

/* It has a rank's variables and libraries, so it may be a rank that has yet to begin, unless it was forked
 * from one. */
void helper_resembles_rank(void);

bool is_helper(void);

/* For each record that is packed. */
void helper_note(const struct record *record);

/* For a process that has exited with 0, once all is packed. */
bool helper_is_uneventful(void);
