/* One record as a line of text or of JSON, from the table of kinds. */
#pragma once

#include "common/records.h"

#include <jansson.h>

/* "kind-N" for one that this release does not know. The text lasts until the next call. */
const char *record_kind_name(unsigned kind);

/* The fields and texts by name. Fields past the named ones go into "more". */
json_t *record_values(const struct record *record);

/* A JSON string from any bytes, made printable. NULL gives null. */
json_t *json_text(const char *text);
