/* The user's key, loaded once. Any thread may ask. */
#pragma once

#include "common/key.h"

/* One that nobody else has, if it cannot be loaded or made. */
const struct key *user_key(void);

/* Why it could not be; or NULL. */
const char *user_key_problem(void);
