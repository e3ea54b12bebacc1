/* Takes secrets out of records, as the library does when it records. A trace from an earlier release may hold
 * them, and so may what `attach` and the converters read. */
#pragma once

#include "common/format.h"
#include "common/records.h"

struct scrubbed {
    struct record record;
    int64_t fields[MAX_RECORD_FIELDS];
    char text[MAX_RECORD_TEXT];
};

/* The record itself if it holds no secret; else a copy in `space`. */
const struct record *scrub_record(struct scrubbed *space, const struct record *record);

/* What may be shown of a variable's value. */
const char *scrub_value(const char *name, const char *value);
