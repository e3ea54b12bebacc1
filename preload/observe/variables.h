/* Records the allowed environment variables. */
#ifndef PRELOAD_OBSERVE_VARIABLES_H
#define PRELOAD_OBSERVE_VARIABLES_H

#include <stdbool.h>

/* Records those that changed since the last call. Programs set them late, so call it at each set-up. */
void variables_record(void);

/* Whether a launcher gave this process a rank. */
bool variables_give_rank(void);

#endif
