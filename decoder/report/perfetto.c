#include "decoder/report/perfetto.h"

#include "decoder/analysis/skew.h"
#include "decoder/base/callbacks.h"
#include "decoder/report/text.h"

/* Each rank is a process, with a track for its host and one for each stream. */
enum { HOST_TRACK, OPEN_TRACK, CPU_TRACK, FIRST_STREAM_TRACK, TRACKS = FIRST_STREAM_TRACK + UINT8_MAX + 1 };

struct timeline {
    FILE *out;
    const struct verdict *verdict;
    struct skews skews;
    int64_t origin_ns, events;
    const struct rank *rank;
    const struct backend *backend; /* of the latest operation; it names the CPU_TRACK */
    int64_t busy_until_us[TRACKS];
    bool is_named[TRACKS];
};

static json_int_t pid_of(const struct timeline *timeline) {
    return (json_int_t)timeline->rank->index + 1;
}

/* Viewers take thread ids to be unique among all processes. */
static json_int_t tid_of(const struct timeline *timeline, int track) {
    return (json_int_t)(arrlenu(timeline->verdict->run->ranks) + 1 + timeline->rank->index * TRACKS + track);
}

static void put_event(struct timeline *timeline, json_t *event) {
    fputs(timeline->events++ ? ",\n" : "\n", timeline->out);
    json_dumpf(event, timeline->out, JSON_COMPACT);
}

static void put_metadata(struct timeline *timeline, int track, const char *what, const char *key,
                         json_t *value) {
    put_event(timeline, json_pack("{ss ss sI sI s{so}}", "ph", "M", "name", what, "pid", pid_of(timeline),
                                  "tid", tid_of(timeline, track), "args", key, value));
}

static const char *track_name(const struct timeline *timeline, int track) {
    const struct process *process = timeline->rank->process;
    if (track == CPU_TRACK)
        return timeline->backend->name;
    if (track < FIRST_STREAM_TRACK)
        return track == HOST_TRACK ? "host" : "when the records end";
    if (track - FIRST_STREAM_TRACK >= arrlen(process->timing.streams))
        return "unknown stream";
    int64_t handle = process->timing.streams[track - FIRST_STREAM_TRACK];
    return (uint64_t)handle <= STREAM_PER_THREAD ? format("default stream %" PRId64, handle)
                                                 : format("stream 0x%" PRIx64, handle);
}

static int64_t microseconds(const struct timeline *timeline, int64_t ns) {
    return max64(aligned_time(&timeline->skews, timeline->rank, ns) - timeline->origin_ns, 0) / 1000;
}

/* Slices on one track must nest or stay apart, so each begins no earlier than the one before it has ended. */
static void put_slice(struct timeline *timeline, int track, int64_t from_ns, int64_t to_ns, const char *name,
                      const char *category, json_t *arguments) {
    if (!timeline->is_named[track])
        put_metadata(timeline, track, "thread_name", "name", json_text(track_name(timeline, track)));
    timeline->is_named[track] = true;
    int64_t from = max64(microseconds(timeline, from_ns), timeline->busy_until_us[track]);
    int64_t to = max64(microseconds(timeline, to_ns), from + 1);
    timeline->busy_until_us[track] = to;
    put_event(timeline, json_pack("{ss so ss sI sI sI sI so}", "ph", "X", "name", json_text(name), "cat",
                                  category, "pid", pid_of(timeline), "tid", tid_of(timeline, track), "ts",
                                  (json_int_t)from, "dur", (json_int_t)(to - from), "args", arguments));
}

static void put_op(struct timeline *timeline, const struct op *op) {
    const struct waiting *waiting = &timeline->verdict->rows[timeline->rank->index].waiting;
    bool is_awaited = waiting->op == op;
    int64_t end_ns = is_awaited ? waiting->wait->until_ns : op->timing.finished_ns;
    const char *end = op->state == OP_FINISHED ? "no later than this" : "not seen";
    if (is_awaited || op->timing.end_is_exact)
        end = is_awaited ? "never" : "seen";
    json_t *arguments = json_pack("{so so so so ss sI}", "call", json_text(op_title(op)), "comm",
                                  json_text(op->member->comm->name), "arguments", json_text(op_arguments(op)),
                                  "site", json_text(stack_place(op_stack(op))), "end", end, "issued_us",
                                  (json_int_t)microseconds(timeline, op->issued_ns));
    timeline->backend = op->member->backend;
    put_slice(timeline, timeline->backend->uses_gpu ? FIRST_STREAM_TRACK + op->timing.stream : CPU_TRACK,
              op->issued_ns, end_ns, op_name(op), "operation", arguments);
}

static void put_rank(struct timeline *timeline, const struct rank *rank) {
    const struct process *process = rank->process;
    const struct row *row = &timeline->verdict->rows[rank->index];
    const struct wait *wait = timeline->verdict->rows[rank->index].waiting.wait;
    timeline->rank = rank;
    memset(timeline->busy_until_us, 0, sizeof timeline->busy_until_us);
    memset(timeline->is_named, 0, sizeof timeline->is_named);
    put_metadata(timeline, HOST_TRACK, "process_name", "name",
                 json_text(format("%s (%s)", rank_text(rank), process_place(process))));
    put_metadata(timeline, HOST_TRACK, "process_sort_index", "sort_index", json_integer(pid_of(timeline)));
    FOR_EACH_PTR (op, process->ops) {
        if (op->member->rank != rank || !op->timing.is_timed)
            continue;
        struct arena *arena = arena_open(); /* there may be millions */
        put_op(timeline, op);
        if (op->timing.waited_us && op->timing.finished_ns)
            put_slice(timeline, HOST_TRACK, op->timing.finished_ns - op->timing.waited_us * INT64_C(1000),
                      op->timing.finished_ns, format("wait for %s", op_name(op)), "wait", json_object());
        arena_close(arena);
    }
    if (wait || !process_exited_cleanly(process))
        put_slice(timeline, OPEN_TRACK,
                  wait ? wait->since_ns : max64(process->last_progress_ns, process->timing.mark_ns),
                  wait ? wait->until_ns : process->last_seen_ns, row->text, "state",
                  json_pack("{so}", "site", json_text(stack_place(row->stack))));
}

static int64_t first_moment(const struct timeline *timeline, const struct rank *rank) {
    const struct wait *wait = timeline->verdict->rows[rank->index].waiting.wait;
    int64_t first = min64(rank->process->last_progress_ns, wait ? wait->since_ns : NEVER);
    FOR_EACH_PTR (op, rank->process->ops)
        first = op->timing.is_timed ? min64(first, op->issued_ns) : first;
    return aligned_time(&timeline->skews, rank, first);
}

void report_perfetto(FILE *out, const struct verdict *verdict) {
    struct timeline timeline = {
        .out = out, .verdict = verdict, .skews = skews_find(verdict->run), .origin_ns = 2 * NEVER};
    FOR_EACH (rank, verdict->run->ranks)
        if (rank->process)
            timeline.origin_ns = min64(timeline.origin_ns, first_moment(&timeline, rank));
    fputs("{\"traceEvents\":[", out);
    FOR_EACH (rank, verdict->run->ranks) {
        struct arena *arena = arena_open();
        if (rank->process)
            put_rank(&timeline, rank);
        arena_close(arena);
        progress("writing ranks", rank->index + 1, arrlenu(verdict->run->ranks));
    }
    fputs("\n],\n\"displayTimeUnit\":\"ms\",\"otherData\":", out);
    json_t *about =
        json_pack("{ss so}", "run", verdict->run->id, "verdict", json_text(report_headline(verdict)));
    json_dumpf(about, out, JSON_COMPACT);
    fputs("}\n", out);
}
