/* The environment variables that may be recorded. No other ever is. */
#ifndef COMMON_HOST_VARIABLES_H
#define COMMON_HOST_VARIABLES_H

#include <stdbool.h>

bool variable_is_allowed(const char *name, const char *value);

#endif
