/* Redacts a record by the types that common/records.h gives its fields and texts. Whatever has no type there,
 * as in a trace from a later release, is dropped. */
#pragma once

#include "common/format.h"
#include "common/records.h"
#include "decoder/base/table.h"
#include "decoder/trace/redact/text.h"

/* For the records of one process, in order. All but `texts` is zeros at first. */
struct record_redactor {
    struct redactor texts;
    struct table places; /* what the hashes of frames have become */
    int64_t fields[MAX_RECORD_FIELDS];
    char text[MAX_RECORD_TEXT];
};

/* The result lasts until the next call. */
struct record redact_record(struct record_redactor *redactor, const struct record *record);

/* Whether the variable is not known to be a setting, a count or a host. */
bool variable_names_job(const char *name);
