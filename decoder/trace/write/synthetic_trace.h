/* Writes a trace in memory on behalf of a process that did not record itself. */
#pragma once

#include "decoder/trace/write/trace_builder.h"

struct draft_id {
    uint64_t key;
    int64_t value;
};

struct draft {
    struct trace_builder builder;
    int64_t now_ns; /* the time and the thread of the next record */
    int32_t thread;
    struct draft_id *frames, *sites;
};

/* draft_add(draft, KIND_X, DRAFT_FIELDS(shape, ...), DRAFT_TEXTS(...) or NULL). Long texts are cut. */
#define DRAFT_FIELDS(shape, ...) &(struct shape##_fields){__VA_ARGS__}, sizeof(struct shape##_fields)
#define DRAFT_TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})
void draft_add(struct draft *draft, unsigned kind, const void *fields, size_t bytes,
               const char *const *texts);

/* These give an id, and record what it stands for the first time. `position` is a line or an offset. */
int64_t draft_frame(struct draft *draft, enum language language, const char *file, const char *function,
                    int64_t position, const char *build_id);
int64_t draft_site(struct draft *draft, const int64_t *frames); /* an array, innermost first; 0 if empty */

struct trace_file draft_finish(struct draft *draft, struct instant end, const char *path);
