#include "tests/bench/scale/trace.h"

#include "common/hash.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define HEARTBEAT (900 * MILLISECOND)
#define LAUNCH (1700000000 * SECOND)
enum { STALL_MS = 120000, SHORTEST_GAP_NS = 1000, GAP_SPREAD_NS = 12000 };

const char *brief_text(const char *pattern, ...) {
    static char texts[16][512];
    static unsigned made;
    char *text = texts[made++ % 16];
    va_list values;
    va_start(values, pattern);
    vsnprintf(text, sizeof *texts, pattern, values);
    va_end(values);
    return text;
}

int64_t trace_random(struct trace *trace, int64_t limit) {
    trace->random = hash_mix(trace->random, 1);
    return (int64_t)((trace->random >> 32) * limit >> 32);
}

/* Hosts booted at different times, and their wall clocks are wrong by up to 40 ms. */
static struct instant instant_at(const struct trace *trace, int64_t ns) {
    int host = trace->place.host;
    return (struct instant){0, 1000 * SECOND * (1 + host % 97) + ns,
                            LAUNCH + host % 5 * (10 * MILLISECOND) + ns};
}

static void check(int error) {
    if (error)
        errx(1, "cannot write a trace: %s", strerror(-error));
}

void trace_open(struct trace *trace, const char *folder) {
    bool is_rank = trace->pid != LAUNCHER_PID;
    struct identity identity = {hash_mix(hash_mix(7, trace->place.host), trace->pid),
                                trace->pid,
                                is_rank ? LAUNCHER_PID : 1,
                                100 + is_rank,
                                1,
                                STALL_MS};
    snprintf(identity.boot_id, sizeof identity.boot_id, "%08x-made-up", trace->place.host);
    snprintf(identity.host, sizeof identity.host, "node-%05d", trace->place.host);
    trace->random = identity.id;
    trace->thread = trace->pid;
    trace->flushed_ns = trace->now_ns = is_rank ? SECOND + trace_random(trace, SECOND) : 0;
    trace->writer =
        mmap(NULL, sizeof *trace->writer, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (trace->writer == MAP_FAILED)
        err(1, "cannot map a writer");
    madvise(trace->writer, sizeof *trace->writer, MADV_NOHUGEPAGE);
    writer_init(trace->writer, folder, &identity, instant_at(trace, trace->now_ns), DEFAULT_MAX_BYTES);
    unlink(trace->writer->path);
    unlink(trace->writer->old_path);
}

void trace_add(struct trace *trace, unsigned kind, struct fields fields, const char *const *texts) {
    char text[MAX_RECORD_TEXT], *end = text;
    for (; texts && *texts; texts++)
        end = stpcpy(end, *texts) + 1;
    trace->now_ns += SHORTEST_GAP_NS + trace_random(trace, GAP_SPREAD_NS);
    if (trace->now_ns - trace->flushed_ns >= HEARTBEAT || writer_is_full(trace->writer)) {
        check(writer_flush(trace->writer));
        trace->flushed_ns = trace->now_ns;
    }
    check(writer_add(trace->writer,
                     &(struct record){kind, trace->depth, fields.count, end - text, trace->thread,
                                      instant_at(trace, trace->now_ns).monotonic_ns, fields.values, text}));
}

void trace_return(struct trace *trace, int64_t result) {
    trace_add(trace, KIND_RETURN, FIELDS(result), NULL);
}

void trace_close(struct trace *trace, int64_t end_ns, uint32_t heartbeat_flags) {
    check(writer_flush(trace->writer));
    check(writer_set_heartbeat(
        trace->writer, (struct heartbeat){instant_at(trace, end_ns), 0, heartbeat_flags | HEARTBEAT_MASKED}));
    writer_free(trace->writer);
    munmap(trace->writer, sizeof *trace->writer);
}
