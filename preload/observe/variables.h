/* Records the allowed environment variables. */
#pragma once

#include <stdbool.h>

/* Records those that changed since the last call. Programs set them late, so call it at each set-up. */
void variables_record(void);

/* Whether a launcher gave this process a rank. */
bool variables_give_rank(void);
