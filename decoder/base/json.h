/* Jansson, with its values in the current arena. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Off, a large tree takes a fifth less memory. Drop the values made meanwhile, and no others, before turning
 * it on again. Only while there is one thread. */
void json_use_arenas(bool uses);

/* A JSON string from any bytes, made printable. NULL gives null. */
json_t *json_text(const char *text);

/* An array of such strings, from an stb_ds array. */
json_t *json_texts(const char *const *texts);

json_t *json_known(int64_t number); /* null for UNKNOWN */
json_t *json_seconds(int64_t ns);   /* to the microsecond */

/* Prints the value and a line's end, and drops the reference. `flags` are those of json_dumpf. */
void json_print(FILE *out, json_t *value, size_t flags);
