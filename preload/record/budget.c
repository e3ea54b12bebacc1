#include "preload/record/budget.h"

#include "common/procfs.h"
#include "preload/record/helper.h"
#include "preload/record/ring.h"
#include "preload/record/timed_io.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#define ROOM_PERIOD (5 * SECOND)
#define TIMEOUT (SECOND / 2) /* a longer pause of the heartbeat would look like silence */

enum {
    SHARE_OF_ROOM = 4,
    LEAST_MAX_BYTES = 256 << 10,
    LEAST_HISTORY = LEAST_MAX_BYTES * 3 / 8, /* what a rotation leaves at that size */
    SMALLEST_STEP = 32 << 10,
    LARGEST_STEP = 8 << 20,
    MOST_ENDED_HELPERS = 256,
    SPARED_HELPERS = 16, /* the latest may be why the job is failing now */
    PROCESSES_PER_SCAN = 16,
    MOST_FILES = 8192,
    NAME_BYTES = 128,
    BLOCK_BYTES = 4096,
};

/* A process's trace: its newest file, and the older generation if it has one. */
struct trace {
    const char *name;
    int64_t bytes, old_bytes, changed_ns;
    bool is_helper, has_ended;
};

/* One scan of the trace folder. File tasks write to it, so it is left mapped after a timeout. */
struct folder_scan {
    int64_t deadline_ns, room, usage, limit;
    size_t count;
    bool has_stalled;
    char prefix[NAME_BYTES], path[PATH_MAX + NAME_BYTES];
    struct name_list list;
    struct stat status;
    struct trace_header header;
    struct trace traces[MOST_FILES];
    char names[MOST_FILES * NAME_BYTES];
};

static struct {
    atomic_bool is_due;
    bool has_stalled;
    uint64_t due_at_bytes, rotations; /* of the writer's */
    int64_t room_due_ns;
    enum drop_reason reason;
    unsigned noticed; /* a bit for each notice and reason */
} budget PER_PROCESS;

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
    if (value < least)
        return least;
    return value > most ? most : value;
}

static void notice(enum notice what, enum drop_reason reason) {
    unsigned bit = 1U << (2 * reason + (what == NOTICE_HELPERS_DROPPED));
    if (!(budget.noticed & bit))
        record_fact(KIND_NOTICE, FIELDS(notice, .notice = what, .detail = reason), NULL);
    budget.noticed |= bit;
}

static int64_t limit_for(int64_t room, int64_t usage) {
    return clamp((room + usage) / SHARE_OF_ROOM, 0, (int64_t)settings.host_bytes);
}

/* ---- The folder ---- */

/* Does a task on a trace's newest file, or on its older generation. */
static long on_file(struct folder_scan *scan, const struct trace *trace, const char *suffix, file_task *task,
                    void *data, size_t size) {
    if (scan->has_stalled || clock_ns(CLOCK_MONOTONIC) > scan->deadline_ns)
        return -EAGAIN;
    int stem = (int)(strlen(trace->name) - strlen(TRACE_SUFFIX));
    snprintf(scan->path, sizeof scan->path, "%s/%.*s%s", settings.directory, stem, trace->name, suffix);
    long result =
        timed_io_in_folder(task, (struct file_request){.path = scan->path, .data = data, .size = size});
    scan->has_stalled = result == -ETIMEDOUT;
    return result;
}

static int64_t measure(struct folder_scan *scan, const struct trace *trace, const char *suffix) {
    if (on_file(scan, trace, suffix, file_status, &scan->status, 0))
        return 0;
    return (scan->status.st_size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static void list_traces_of_host(struct folder_scan *scan) {
    host_prefix(&ring.header->identity, scan->prefix, sizeof scan->prefix);
    scan->list = (struct name_list){.prefix = scan->prefix,
                                    .suffix = TRACE_SUFFIX,
                                    .names = scan->names,
                                    .room = sizeof scan->names,
                                    .deadline_ns = scan->deadline_ns - TIMEOUT / 2};
    long size =
        timed_io_in_folder(file_list, (struct file_request){.path = settings.directory, .data = &scan->list});
    scan->has_stalled = size == -ETIMEDOUT;
    for (long at = 0; at < size && scan->count < MOST_FILES; at += (long)strlen(scan->names + at) + 1) {
        struct trace trace = {.name = scan->names + at};
        if (name_has_suffix(trace.name, OLD_TRACE_SUFFIX))
            continue;
        trace.bytes = measure(scan, &trace, TRACE_SUFFIX);
        if (!trace.bytes)
            continue;
        trace.changed_ns = scan->status.st_mtim.tv_sec * SECOND + scan->status.st_mtim.tv_nsec;
        trace.old_bytes = measure(scan, &trace, OLD_TRACE_SUFFIX);
        scan->usage += trace.bytes + trace.old_bytes;
        scan->traces[scan->count++] = trace;
    }
    scan->limit = limit_for(scan->room, scan->usage);
}

/* Other jobs' traces are not ours to drop. */
static void keep_traces_of_job(struct folder_scan *scan) {
    const struct trace_header *header = &scan->header;
    size_t kept = 0;
    scan->usage = 0;
    for (struct trace *trace = scan->traces; trace < scan->traces + scan->count; trace++) {
        if (on_file(scan, trace, TRACE_SUFFIX, file_read, &scan->header, sizeof *header) != sizeof *header ||
            header->heartbeat.checksum != heartbeat_checksum(&header->heartbeat) ||
            header->heartbeat.job != settings.job)
            continue;
        trace->is_helper = header->heartbeat.flags & HEARTBEAT_HELPER;
        trace->has_ended = header->heartbeat.flags & HEARTBEAT_CLOSED ||
                           process_has_ended(&header->identity, &ring.header->identity);
        scan->usage += trace->bytes + trace->old_bytes;
        scan->traces[kept++] = *trace;
    }
    scan->count = kept;
    scan->limit = limit_for(scan->room, scan->usage);
}

/* ---- Dropping ---- */

static bool is_over(const struct folder_scan *scan) {
    return scan->usage > scan->limit * 3 / 4; /* the rest is for what is written before the next scan */
}

static bool is_ended_helper(const struct trace *trace) {
    return trace->is_helper && trace->has_ended && trace->bytes;
}

static bool has_spare_history(const struct trace *trace) {
    return trace->old_bytes && trace->bytes >= LEAST_HISTORY;
}

/* Helpers before ranks, and the oldest first. */
static struct trace *first_to_go(struct folder_scan *scan, bool (*fits)(const struct trace *trace)) {
    struct trace *first = NULL;
    for (struct trace *trace = scan->traces; trace < scan->traces + scan->count; trace++)
        if (fits(trace) &&
            (!first || (trace->is_helper == first->is_helper ? trace->changed_ns < first->changed_ns
                                                             : trace->is_helper)))
            first = trace;
    return first;
}

static bool drop_file(struct folder_scan *scan, struct trace *trace, const char *suffix, int64_t *bytes) {
    long error = *bytes ? on_file(scan, trace, suffix, file_remove, NULL, 0) : 0;
    if (error && error != -ENOENT)
        return false;
    scan->usage -= *bytes;
    *bytes = 0;
    return true;
}

static void drop_ended_helpers(struct folder_scan *scan) {
    size_t left = 0;
    for (const struct trace *trace = scan->traces; trace < scan->traces + scan->count; trace++)
        left += is_ended_helper(trace);
    for (; left > SPARED_HELPERS && (is_over(scan) || left > MOST_ENDED_HELPERS); left--) {
        enum drop_reason reason = is_over(scan) ? budget.reason : DROPPED_FOR_NUMBER;
        struct trace *trace = first_to_go(scan, is_ended_helper);
        if (!trace || !drop_file(scan, trace, OLD_TRACE_SUFFIX, &trace->old_bytes) ||
            !drop_file(scan, trace, TRACE_SUFFIX, &trace->bytes))
            return;
        notice(NOTICE_HELPERS_DROPPED, reason);
    }
}

static void drop_older_generations(struct folder_scan *scan) {
    while (is_over(scan)) {
        struct trace *trace = first_to_go(scan, has_spare_history);
        if (!trace || !drop_file(scan, trace, OLD_TRACE_SUFFIX, &trace->old_bytes))
            return;
        notice(NOTICE_HISTORY_DROPPED, budget.reason);
    }
}

/* What this process's files may take. Living ranks share all that cannot be dropped. */
static int64_t own_share(const struct folder_scan *scan) {
    int64_t ranks = 0, left = scan->limit;
    if (is_helper())
        return scan->usage > scan->limit / 2 ? 0 : left;
    for (const struct trace *trace = scan->traces; trace < scan->traces + scan->count; trace++)
        if (!trace->is_helper && !trace->has_ended)
            ranks++;
        else if (!is_ended_helper(trace))
            left -= trace->bytes;
    return left / (ranks ?: 1);
}

static void scan_folder(struct folder_scan *scan, struct writer *writer) {
    int64_t share = (int64_t)settings.max_bytes;
    list_traces_of_host(scan);
    if (scan->usage > scan->limit / 2 || scan->count > MOST_ENDED_HELPERS) {
        keep_traces_of_job(scan);
        budget.reason = scan->limit < (int64_t)settings.host_bytes ? DROPPED_FOR_DISK : DROPPED_FOR_CAP;
        drop_ended_helpers(scan);
        drop_older_generations(scan);
        share = own_share(scan);
    }
    /* Each file starts with the checkpoint, so a smaller one would hold nothing else. */
    int64_t least = clamp((int64_t)writer->checkpoint.entries.size, LEAST_MAX_BYTES, INT64_MAX);
    writer->max_bytes = clamp(share > least ? share : least, 0, (int64_t)settings.max_bytes);
    int64_t step = (scan->limit - scan->usage) / (int64_t)(2 * scan->count + 2);
    budget.due_at_bytes = writer->bytes_written + clamp(step, SMALLEST_STEP, LARGEST_STEP);
}

/* ---- When to scan ---- */

bool budget_count_new_process(void) {
    budget.is_due = ring.header->identity.id % PROCESSES_PER_SCAN == 0;
    return budget.is_due;
}

/* The job may fill the disk while little is recorded. 64 stands for the other ranks of the host. */
static bool room_is_short(const struct writer *writer, int64_t room) {
    int64_t own = clamp((int64_t)writer->bytes_written, 0, (int64_t)writer->max_bytes);
    return 64 * own > limit_for(room, 0) && limit_for(room, 0) < (int64_t)settings.host_bytes;
}

void budget_keep(struct writer *writer) {
    if (writer->rotations > budget.rotations && writer->rotations > 1 &&
        writer->max_bytes < settings.max_bytes)
        notice(NOTICE_HISTORY_DROPPED, budget.reason);
    budget.rotations = writer->rotations;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    bool has_written = writer->bytes_written > (budget.due_at_bytes ?: SMALLEST_STEP);
    bool checks_room = now > budget.room_due_ns && writer->bytes_written > SMALLEST_STEP;
    if (budget.has_stalled || !(budget.is_due || has_written || checks_room))
        return;
    budget.room_due_ns = now + ROOM_PERIOD;
    long room = timed_io_in_folder(file_room, (struct file_request){.path = settings.directory});
    if (room < 0)
        return;
    if (!budget.due_at_bytes) /* so that the ranks of a large job do not all list the folder at their start */
        budget.due_at_bytes = clamp(limit_for(room, 0) / 64, SMALLEST_STEP, LARGEST_STEP);
    struct buffer memory = {0};
    if (!(atomic_exchange(&budget.is_due, false) || writer->bytes_written > budget.due_at_bytes ||
          room_is_short(writer, room)) ||
        !buffer_reserve(&memory, sizeof(struct folder_scan)))
        return;
    struct folder_scan *scan = (struct folder_scan *)memory.data;
    scan->deadline_ns = now + TIMEOUT;
    scan->room = room;
    scan_folder(scan, writer);
    budget.has_stalled = scan->has_stalled;
    if (!scan->has_stalled)
        buffer_free(&memory);
}
