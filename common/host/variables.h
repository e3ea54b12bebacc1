/* The environment variables that may be recorded, and those whose values may. */
#pragma once

#include "common/key.h"

#include <stdbool.h>

enum variable_use { VARIABLE_IGNORED, VARIABLE_WITHHELD, VARIABLE_KEPT };

enum variable_use variable_use(const char *name, const char *value);

/* What stands for a withheld value is "withheld KEY:DIGEST", where KEY is the key's fingerprint. Without a
 * key it is the first word alone. */
#define WITHHELD "withheld"
enum {
    WITHHELD_KEY_END = sizeof WITHHELD " 01234567" - 1,
    WITHHELD_BYTES = sizeof WITHHELD " 01234567:0123456789ab",
};

/* `key` may be NULL. */
void variable_withhold(char text[WITHHELD_BYTES], const struct key *key, const char *name, const char *value);
bool value_is_withheld(const char *value);
