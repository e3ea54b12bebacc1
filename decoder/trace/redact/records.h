/* Redacts a record by the names of its fields and texts. One whose name is not known here is replaced, and
 * one that has no name, or whose kind has none, is dropped. */
#pragma once

#include "common/format.h"
#include "common/records.h"
#include "decoder/trace/redact/text.h"

/* For the records of one process, in order. */
struct record_redactor {
    struct redactor texts;
    struct {
        unsigned count;  /* 0 until the kind is met */
        uint64_t hidden; /* a bit for each field */
    } fields_of[KIND_LIMIT];
    struct {
        uint64_t key, value;
    } * places; /* what the hashes of frames have become */
    int64_t fields[MAX_RECORD_FIELDS];
    char text[MAX_RECORD_TEXT];
};

struct record_redactor *record_redactor_new(struct redactor texts);
void record_redactor_free(struct record_redactor *redactor);

/* The result lasts until the next call. */
struct record redact_record(struct record_redactor *redactor, const struct record *record);

/* Whether the variable is not known to be a setting, a count or a host. */
bool variable_names_job(const char *name);
