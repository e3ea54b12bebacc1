/* Jansson, with its values in the current arena. */
#pragma once

#include <jansson.h>

/* A JSON string from any bytes, made printable. NULL gives null. */
json_t *json_text(const char *text);

/* An array of such strings, from an stb_ds array. */
json_t *json_texts(const char *const *texts);
