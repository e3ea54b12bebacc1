/* Reads a pickle as data. Nothing is imported or called: a pickle that asks for that is refused. */
#pragma once

#include <jansson.h>
#include <stdint.h>

enum { PICKLE_FIRST_BYTE = 0x80, PICKLE_MAX_DEPTH = 64, PICKLE_MAX_VALUES = 16 << 20 };

/* Protocols 2 to 5. Tuples become arrays and bytes strings, which need not be UTF-8; a dictionary keeps only
 * the keys that are strings. NULL, with *problem set, on failure. */
json_t *pickle_read(const uint8_t *bytes, size_t size, const char **problem);
