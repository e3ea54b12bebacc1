/* `ranktrace pack`: many traces as one file. */
#include "decoder/trace/read/pack.h"

#include "decoder/base/user_key.h"
#include "decoder/cli/command.h"
#include "decoder/cli/inputs.h"
#include "decoder/cli/output.h"
#include "decoder/trace/read/pack_lines.h"
#include "decoder/trace/redact/redact.h"
#include "decoder/trace/write/tail.h"

#include <unistd.h>

static struct { const char *output, *tail, *redact, *text; } given;

static struct record source_record(const struct frame *frame) {
    enum { MOST = MAX_RECORD_TEXT / 2 - 1 };
    char *text = format("%.*s%c%.*s", MOST, frame->file, 0, MOST, frame->function);
    size_t file_bytes = strlen(text) + 1;
    struct source_fields fields = {.place_hash = (int64_t)frame->place_hash, .line = frame->line};
    return (struct record){.kind = KIND_SOURCE,
                           .depth = CHECKPOINT_DEPTH,
                           .field_count = sizeof fields / sizeof(int64_t),
                           .text_bytes = file_bytes + strlen(text + file_bytes) + 1,
                           .fields = duplicate(&fields, sizeof fields),
                           .text = text};
}

/* The source lines that the process's trace lacks. Each member gets its own, so that it can stand alone. */
static struct record *source_records(const struct process *process) {
    struct record *records = NULL;
    struct table known = {0};
    FOR_EACH_FACT (fact, process, KIND_SOURCE)
        table_set(&known, (uint64_t)FACT(source, fact)->place_hash, true);
    FOR_EACH (stack, process->sites)
        for (size_t i = 0; stack && i < stack->count; i++) {
            const struct frame *frame = stack->frames[i];
            if (frame->language != LANGUAGE_NATIVE || !frame->resolved ||
                table_number(&known, frame->place_hash))
                continue;
            table_set(&known, frame->place_hash, true);
            arrput(records, source_record(frame));
        }
    table_free(&known);
    return records;
}

/* How many operations there are from the first that is not known to have finished. */
static int64_t count_unfinished(const struct process *process) {
    FOR_EACH_PTR (op, process->ops)
        if (op->state != OP_FINISHED && process->deps[op->dep].op)
            return min64(arrlen(process->ops) - (op - process->ops), RECENT_OPERATIONS);
    return 0;
}

static int compare_sources(const void *a, const void *b) {
    return COMPARE((*(struct process *const *)a)->source, (*(struct process *const *)b)->source);
}

/* The heartbeat's flags that tell a later reader why its records end here. Only /proc is proof: from another
 * host, a process that has just died looks alive. */
static uint32_t state_when_copied(const struct process *process, int64_t now_ns) {
    if (process->reading.heartbeat.at.realtime_ns < now_ns - HEARTBEAT_LATE &&
        process->liveness == LIVENESS_ALIVE)
        return 0; /* an old copy, or a frozen process */
    if (process->liveness == LIVENESS_STOPPED)
        return HEARTBEAT_STOPPED;
    return process->liveness == LIVENESS_ALIVE ? HEARTBEAT_COPIED : 0;
}

/* `key` is NULL unless names are to be replaced. Nothing of this machine's is added to a redacted trace. */
static struct trace_file member_for(const struct process *process, const struct key *key, int64_t now_ns) {
    bool is_redacted = process->reading.heartbeat.redaction;
    struct record *sources = is_redacted ? NULL : source_records(process);
    uint32_t flags = state_when_copied(process, now_ns);
    struct trace_file plain =
        given.tail ? copy_trace_tail(process->source, count_unfinished(process), sources, flags)
                   : copy_whole_trace(process->source, sources, flags);
    FOR_EACH_PTR (record, sources) {
        release((void *)record->fields);
        release((void *)record->text);
    }
    arrfree(sources);
    if (!key || is_redacted)
        return plain;
    struct trace_file redacted = redact_trace(key, process->source, &plain);
    release((void *)plain.bytes);
    return redacted;
}

static bool write_members(FILE *out, const struct catalog *catalog) {
    if (given.redact && user_key_problem())
        complain(
            "cannot keep a key (%s), so this pack's names will match no other's: set RANKTRACE_REDACT_KEY",
            user_key_problem());
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    const struct model *model = diagnose_whole(catalog, RECENT_OPERATIONS)->model;
    SORT(model->processes, compare_sources); /* reports break ties by the order of the input */
    uint32_t left = arrlenu(model->processes);
    FOR_EACH (process, model->processes) {
        struct trace_file member = member_for(process, given.redact ? user_key() : NULL, now_ns);
        struct pack_header header = pack_header_for(member.size, --left);
        bool written = fwrite(&header, sizeof header, 1, out) && fwrite(member.bytes, member.size, 1, out);
        release((void *)member.bytes);
        if (!written)
            return false;
    }
    return true;
}

/* Its output then shares a stream with that of the other tasks. */
static bool is_launched(void) {
    for (const struct launcher_variables *names = launcher_variables; names->rank; names++)
        if (getenv(names->rank))
            return true;
    return false;
}

static int pack_traces(int count, char **paths) {
    bool to_stdout = !given.output || equal(given.output, "-");
    if (to_stdout && is_launched())
        given.text = "";
    if (to_stdout && !given.text && isatty(STDOUT_FILENO))
        usage_error("a pack is not for a terminal: give -o FILE" PACK_SUFFIX ", or redirect the output");
    output_check(given.output, count, paths);
    const struct catalog *catalog = open_traces(count, paths);
    FILE *out = output_open(given.output), *stream = given.text ? pack_lines_open(fileno(out)) : out;
    output_close(out, stream && write_members(stream, catalog) && (stream == out || fclose(stream) == 0));
    return STATUS_FINE;
}

static const struct command_option options[] = {
    {"-o, --output FILE", "Write the pack there, instead of to the standard output", &given.output},
    {"--tail", "Keep only what a verdict needs: the set-up and the last operations", &given.tail},
    {"--redact", "Replace the names of hosts, users and jobs, addresses, GPU ids and paths", &given.redact},
    {"--text", "Write lines of text, which may be mixed with others; the default under a launcher",
     &given.text},
    {0}};

const struct command pack_command = {
    .name = "pack",
    .operands = "[PATH...]",
    .summary = "Put traces into one file, to take them to another machine",
    .details =
        "Packs the traces, the records that are still in their rings, and the source lines of native\n"
        "frames. Every command reads a pack. Packs can be packed again, or joined with cat.\n\n"
        "  ranktrace pack -o job.rtpack\n"
        "  ranktrace pack --redact -o for-the-bug-report.rtpack\n"
        "  srun --overlap --ntasks-per-node=1 ranktrace pack --tail /tmp/traces > job.rtpack\n"
        "  for node in a b; do ssh $node ranktrace pack --tail /tmp/traces; done | ranktrace diagnose -",
    .options = options,
    .run = pack_traces};
