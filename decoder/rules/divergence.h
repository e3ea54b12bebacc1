/* Where two ranks' collectives first parted, which may be earlier than where they stopped. */
#pragma once

#include "decoder/rules/verdict.h"

/* If call sites show that the two members slipped apart before `seq`, says so in the finding, with two
 * columns of their operations. `odd` and `usual` head the columns. Returns the first such seq, or 0. */
int64_t divergence_show(struct finding *finding, const struct member *odd, const char *odd_title,
                        const struct member *usual, const char *usual_title, int64_t seq);
