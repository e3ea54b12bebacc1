/* Which worlds make up one attempt of one job. */
#pragma once

#include "decoder/job/model.h"

/* Arrays of worlds. Those that share a group are of one attempt, and so are those that one launch runs side
 * by side. `worlds` is in order of their starts, and so is each array. */
struct world ***attempts_find(struct world **worlds);
