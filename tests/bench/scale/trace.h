/* One made-up process's trace, written by the library's own writer. Times count from the job's start. */
#ifndef TESTS_BENCH_SCALE_TRACE_H
#define TESTS_BENCH_SCALE_TRACE_H

#include "common/writer.h"
#include "tests/bench/scale/plan.h"

enum { LAUNCHER_PID = 4000, FIRST_RANK_PID = 4100, MOST_TEXTS = 3 };

struct trace {
    const struct job *job;
    struct place place;
    struct writer *writer;
    int32_t pid, thread; /* `thread` makes the next record, at `depth` and `now_ns` */
    unsigned depth;
    int64_t now_ns, flushed_ns;
    uint64_t random;
};

struct fields {
    size_t count;
    const int64_t *values;
};
#define FIELDS(...)                                                                   \
    (struct fields) {                                                                 \
        sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (const int64_t[]) { \
            __VA_ARGS__                                                               \
        }                                                                             \
    }
#define TEXTS(...) ((const char *[MOST_TEXTS + 1]){__VA_ARGS__})

/* Replaces the file that an earlier run wrote for this process. */
void trace_open(struct trace *trace, const char *folder);

/* Each record takes a few microseconds. `texts` may be NULL. */
void trace_add(struct trace *trace, unsigned kind, struct fields fields, const char *const *texts);
void trace_return(struct trace *trace, int64_t result);
void trace_close(struct trace *trace, int64_t end_ns, uint32_t heartbeat_flags);

/* From 0 to below `limit`. */
int64_t trace_random(struct trace *trace, int64_t limit);

/* Lasts until 16 more have been made. */
const char *brief_text(const char *pattern, ...) __attribute__((format(printf, 1, 2)));

/* set_up.c. Sites are numbered: an enum line plus one, then these. */
enum { SITE_IN_NCCL = AT_INIT + 2, SITE_IN_CUDA, SITE_ASLEEP, SITE_WATCHDOG, SITE_POLLING };
void set_up_rank(struct trace *trace);
void set_up_launcher(struct trace *trace);
void add_snapshots(struct trace *trace, int64_t number, bool is_asleep);
void add_disconnects(struct trace *trace, int count);
int32_t watchdog_of(const struct trace *trace, enum group group);

/* steps.c: all that follows the set-up. They close the trace. */
void run_rank(struct trace *trace);
void run_launcher(struct trace *trace);

#endif
