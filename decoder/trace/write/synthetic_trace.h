/* Writes a trace in memory on behalf of a process that did not record itself. */
#pragma once

#include "common/overflow.h"
#include "decoder/base/table.h"
#include "decoder/trace/write/trace_builder.h"

struct synthetic_trace {
    struct trace_builder builder;
    int64_t now_ns; /* the time and the thread of the next record */
    int32_t thread;
    struct table frames, sites; /* ids, by a hash of what they stand for */
};

/* synthetic_add(trace, KIND_X, FIELDS(shape, ...), TEXTS(...) or NULL). Long texts are cut. */
#define FIELDS(shape, ...) &(struct shape##_fields){__VA_ARGS__}, sizeof(struct shape##_fields)
#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})
void synthetic_add(struct synthetic_trace *trace, unsigned kind, const void *fields, size_t bytes,
                   const char *const *texts);

/* These give an id, and record what it stands for the first time. `position` is a line or an offset. */
int64_t synthetic_frame(struct synthetic_trace *trace, enum language language, const char *file,
                        const char *function, int64_t position, const char *build_id);
int64_t synthetic_site(struct synthetic_trace *trace,
                       const int64_t *frames); /* an array, innermost first; 0 if empty */

struct trace_file synthetic_finish(struct synthetic_trace *trace, struct instant end, const char *path);

/* Records the surplus, if there is one, of `count` things for a table of `limit`. */
void synthetic_add_overflow(struct synthetic_trace *trace, enum overflow table, int64_t limit, int64_t count);
