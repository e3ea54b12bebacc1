/* Each rank is a process with a track for each stream and one for its host. Slices on one track must nest
 * or stay apart, so here each begins no earlier than the one before it has ended. */
#include "decoder/report/perfetto.h"
#include "decoder/base/callbacks.h"

#include "decoder/analysis/skew.h"
#include "decoder/report/figures.h"
#include "decoder/report/record_text.h"
#include "decoder/rules/words.h"

#include <inttypes.h>

enum { HOST_TRACK, OPEN_TRACK, GLOO_TRACK, FIRST_STREAM_TRACK, TRACKS = FIRST_STREAM_TRACK + UINT8_MAX + 1 };

struct timeline {
    FILE *out;
    const struct verdict *verdict;
    struct skews skews;
    int64_t origin_ns, events;
    const struct rank *rank;
    int64_t busy_until_us[TRACKS];
    bool is_named[TRACKS];
};

/* Takes over the texts, of which there are several for each of millions of operations. */
static json_t *json_taken(char *text) {
    char *shown = printable(text);
    json_t *value = json_string(shown);
    release(shown);
    release(text);
    return value;
}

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
    json_decref(event);
}

static void put_metadata(struct timeline *timeline, int track, const char *what, const char *key,
                         json_t *value) {
    put_event(timeline, json_pack("{ss ss sI sI s{so}}", "ph", "M", "name", what, "pid", pid_of(timeline),
                                  "tid", tid_of(timeline, track), "args", key, value));
}

static char *track_name(const struct process *process, int track) {
    if (track < FIRST_STREAM_TRACK)
        return format("%s", (const char *[]){"host", "when the records end", "Gloo"}[track]);
    if (track - FIRST_STREAM_TRACK >= arrlen(process->timing.streams))
        return format("unknown stream");
    int64_t handle = process->timing.streams[track - FIRST_STREAM_TRACK];
    return (uint64_t)handle <= STREAM_PER_THREAD ? format("default stream %" PRId64, handle)
                                                 : format("stream 0x%" PRIx64, handle);
}

static int64_t microseconds(const struct timeline *timeline, int64_t ns) {
    return max64(aligned_time(&timeline->skews, timeline->rank, ns) - timeline->origin_ns, 0) / 1000;
}

static void put_slice(struct timeline *timeline, int track, int64_t from_ns, int64_t to_ns, char *name,
                      const char *category, json_t *arguments) {
    if (!timeline->is_named[track])
        put_metadata(timeline, track, "thread_name", "name",
                     json_taken(track_name(timeline->rank->process, track)));
    timeline->is_named[track] = true;
    int64_t from = max64(microseconds(timeline, from_ns), timeline->busy_until_us[track]),
            to = timeline->busy_until_us[track] = max64(microseconds(timeline, to_ns), from + 1);
    put_event(timeline, json_pack("{ss so ss sI sI sI sI so}", "ph", "X", "name", json_taken(name), "cat",
                                  category, "pid", pid_of(timeline), "tid", tid_of(timeline, track), "ts",
                                  (json_int_t)from, "dur", (json_int_t)(to - from), "args", arguments));
}

static void put_op(struct timeline *timeline, const struct op *op) {
    const struct waiting *waiting = &timeline->verdict->graph.waiting[timeline->rank->index];
    bool is_awaited = waiting->op == op;
    int64_t end_ns = is_awaited ? waiting->wait->until_ns : op->timing.finished_ns;
    const char *end = is_awaited                 ? "never"
                      : op->timing.end_is_exact  ? "seen"
                      : op->state == OP_FINISHED ? "no later than this"
                                                 : "not seen";
    json_t *arguments = json_pack("{so so so so ss sI}", "call", json_taken(op_title(op)), "comm",
                                  json_taken(format("%s", op->member->comm->name)), "arguments",
                                  json_taken(op_arguments(op)), "site", json_taken(stack_place(op_stack(op))),
                                  "end", end, "issued_us", (json_int_t)microseconds(timeline, op->issued_ns));
    put_slice(timeline, !op->member->backend->uses_gpu ? GLOO_TRACK : FIRST_STREAM_TRACK + op->timing.stream,
              op->issued_ns, end_ns, format("%s", op_name(op)), "operation", arguments);
}

static void put_rank(struct timeline *timeline, const struct rank *rank) {
    const struct process *process = rank->process;
    const struct row *row = &timeline->verdict->rows[rank->index];
    const struct wait *wait = timeline->verdict->graph.waiting[rank->index].wait;
    timeline->rank = rank;
    memset(timeline->busy_until_us, 0, sizeof timeline->busy_until_us);
    memset(timeline->is_named, 0, sizeof timeline->is_named);
    put_metadata(timeline, HOST_TRACK, "process_name", "name",
                 json_taken(format("%s (%s)", rank_text(rank), process_place(process))));
    put_metadata(timeline, HOST_TRACK, "process_sort_index", "sort_index", json_integer(pid_of(timeline)));
    FOR_EACH_PTR (op, process->ops) {
        if (op->member->rank != rank || !op->timing.is_timed)
            continue;
        put_op(timeline, op);
        if (op->timing.waited_us && op->timing.finished_ns)
            put_slice(timeline, HOST_TRACK, op->timing.finished_ns - op->timing.waited_us * INT64_C(1000),
                      op->timing.finished_ns, format("wait for %s", op_name(op)), "wait", json_object());
    }
    if (wait || !process_exited_cleanly(process))
        put_slice(timeline, OPEN_TRACK,
                  wait ? wait->since_ns : max64(process->last_progress_ns, process->timing.mark_ns),
                  wait ? wait->until_ns : process->last_seen_ns, format("%s", row->text), "state",
                  json_pack("{so}", "site", json_taken(stack_place(row->stack))));
}

static int64_t first_moment(const struct timeline *timeline, const struct rank *rank) {
    const struct wait *wait = timeline->verdict->graph.waiting[rank->index].wait;
    int64_t first = min64(rank->process->last_progress_ns, wait ? wait->since_ns : NEVER);
    FOR_EACH_PTR (op, rank->process->ops)
        first = op->timing.is_timed ? min64(first, op->issued_ns) : first;
    return aligned_time(&timeline->skews, rank, first);
}

void report_perfetto(FILE *out, const struct verdict *verdict) {
    struct timeline timeline = {out, verdict, skews_find(verdict->run), 2 * NEVER};
    FOR_EACH (rank, verdict->run->ranks)
        if (rank->process)
            timeline.origin_ns = min64(timeline.origin_ns, first_moment(&timeline, rank));
    fputs("{\"traceEvents\":[", out);
    FOR_EACH (rank, verdict->run->ranks) {
        if (rank->process)
            put_rank(&timeline, rank);
        progress("writing ranks", rank->index + 1, arrlenu(verdict->run->ranks));
    }
    fputs("\n],\n\"displayTimeUnit\":\"ms\",\"otherData\":", out);
    json_t *about =
        json_pack("{ss so}", "run", verdict->run->id, "verdict", json_text(report_headline(verdict)));
    json_dumpf(about, out, JSON_COMPACT);
    json_decref(about);
    fputs("}\n", out);
}
