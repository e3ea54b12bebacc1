/* One record as a line of text or of JSON, from the table of kinds. */
#pragma once

#include "common/records.h"
#include "decoder/base/json.h"

/* "kind-N" for one that this release does not know. The text lasts until the next call. */
const char *record_kind_name(unsigned kind);

/* The fields and texts by name. Fields past the named ones go into "more". */
json_t *record_values(const struct record *record);
