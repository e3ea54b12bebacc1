#include "common/clock.h"
#include "common/writer.h"
#include "decoder/commands/command.h"
#include "decoder/read/source.h"
#include "decoder/report/record_text.h"

#include <fnmatch.h>
#include <stdio.h>

static struct { const char *json, *call; } given;

struct listing {
    const struct source *source;
    char name[100];
};

static void print_record(void *context, const struct record *record) {
    const struct listing *listing = context;
    const char *kind = record_kind_name(record->kind);
    if (given.call && fnmatch(given.call, kind, FNM_CASEFOLD))
        return;
    double seconds = ((double)record->time_ns - (double)listing->source->started.monotonic_ns) / SECOND;
    json_t *values = record_values(record);
    if (given.json) {
        json_t *line = json_pack("{ss sf si si ss sO}", "process", listing->name, "time", seconds, "thread",
                                 record->thread, "depth", record->depth, "kind", kind, "fields", values);
        json_dumpf(line, stdout, JSON_COMPACT | JSON_REAL_PRECISION(16));
        json_decref(line);
    } else {
        printf("%12.6f %7d %*s%s", seconds, record->thread,
               record->depth < MAX_CALL_DEPTH ? 2 * record->depth : 0, "", kind);
        const char *name;
        json_t *value;
        json_object_foreach (values, name, value) {
            printf(" %s=", name);
            json_dumpf(value, stdout, JSON_COMPACT | JSON_ENCODE_ANY);
        }
    }
    putchar('\n');
    json_decref(values);
}

static int dump_records(int count, char **paths) {
    struct catalog catalog = {0};
    if (!open_traces(&catalog, count, paths))
        return STATUS_USAGE;
    EACH (source, catalog.sources) {
        struct listing listing = {source};
        identity_name(&source->identity, listing.name, sizeof listing.name);
        if (!given.json)
            printf("== %s\n", listing.name);
        struct reading reading = source_read(source, WHOLE_HISTORY, print_record, &listing);
        if (reading.damage)
            complain("%s", reading.damage);
    }
    return STATUS_FINE;
}

static const struct command_option options[] = {
    {"json", 0, NULL, "One JSON object a line", &given.json},
    {"call", 0, "PATTERN", "Only these kinds of record, such as 'nccl*' or connect", &given.call},
    {0}};

static const struct command dump = {
    "dump",       "[PATH...]", "Print the records", "Prints each process's records in order.", options,
    dump_records, 30};
REGISTER(commands, dump);
