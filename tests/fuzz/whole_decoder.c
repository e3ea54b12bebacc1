#include "tests/fuzz/whole_decoder.h"

#include "decoder/analysis/hosts/run_hosts.h"
#include "decoder/cli/diff/compare.h"
#include "decoder/cli/diff/show.h"
#include "decoder/diagnosis/diagnose.h"
#include "decoder/report/details.h"
#include "decoder/report/json.h"
#include "decoder/report/markdown.h"
#include "decoder/report/page/page.h"
#include "decoder/report/perfetto.h"
#include "decoder/report/record_text.h"
#include "decoder/report/stats.h"
#include "decoder/report/text.h"

#include "decoder/trace/redact/redact.h"
#include "decoder/trace/write/tail.h"

/* One field can claim a million ranks, and each such input would take a minute under the sanitizers. */
enum { MOST_RANKS = 1024 };

static void fail(const char *what, const char *text) {
    fprintf(stderr, "%s: %s\n", what, printable(text));
    abort();
}

static void require_printable(char *text) {
    for (char *line; (line = strsep(&text, "\n"));)
        if (!equal(printable(line), line))
            fail("a report is not printable", line);
}

static void require_json(json_t *json, FILE *out) {
    if (!json || json_dumpf(json, out, JSON_COMPACT))
        fail("there is no JSON", "");
    json_decref(json);
}

static void put_stats(FILE *out, const struct verdict *verdict) {
    struct arrivals arrivals = arrivals_find(verdict->run);
    stats_text(out, verdict, &arrivals, true);
    require_json(stats_json(verdict, &arrivals), out);
}

static char *shown_by(void (*put)(FILE *out, const struct verdict *verdict), const struct verdict *verdict) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    put(out, verdict);
    fclose(out);
    if (strlen(text) != size)
        fail("a report holds a NUL", text);
    char *copy = format("%s", text);
    require_printable(text);
    free(text);
    return copy;
}

static const struct verdict **all_verdicts;

static void put_diagnosis(FILE *out, const struct verdict *verdict) {
    report_text(out, verdict, all_verdicts);
    report_processes(out, verdict);
    report_stacks(out, verdict);
}

static void put_json(FILE *out, const struct verdict *verdict) {
    report_print_json(out, verdict, all_verdicts);
}

static void report(const struct verdict *verdict) {
    shown_by(put_diagnosis, verdict);
    shown_by(report_markdown, verdict);
    shown_by(put_stats, verdict);
    if (strcasestr(shown_by(report_page, verdict), "<script"))
        fail("the page holds a script", verdict->run->id);
    json_error_t error;
    json_t *timeline = json_loads(shown_by(report_perfetto, verdict), JSON_DECODE_INT_AS_REAL, &error);
    if (!timeline)
        fail("the timeline is no JSON", error.text);
    if (!json_loads(shown_by(put_json, verdict), 0, &error))
        fail("the verdict is no JSON", error.text);
}

void show_comparison(struct comparison *comparison) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    compare_subjects(comparison);
    comparison_print(out, comparison, true);
    comparison_print_json(out, comparison);
    fclose(out);
    require_printable(text);
    free(text);
}

static struct subject subject_of(const struct verdict *verdict) {
    return (struct subject){verdict->run->id, verdict, .hosts = run_hosts(verdict->run)};
}

/* One process stands for all, and the input chooses how it is packed. */
static void pack_one(const struct process *process) {
    const struct key key = {{1, 2}};
    const struct process_files *source = process->source;
    struct trace_file plain =
        source->identity.pid % 2 ? copy_trace_tail(source, 0, NULL, 0) : copy_whole_trace(source, NULL, 0);
    struct catalog catalog = {0};
    catalog_add_file(&catalog, redact_trace(&key, process->source, &plain));
    if (!catalog.processes)
        fail("a redacted trace cannot be read", catalog.problems[0]);
    diagnose(&(struct inputs){.catalog = &catalog, .depth = whole_depth(RECENT_OPERATIONS)},
             &(struct environment){0});
}

void decode_everything(struct catalog *catalog) {
    all_verdicts = NULL;
    if (arrlen(catalog->processes)) {
        struct inputs inputs = {
            .catalog = catalog, .depth = whole_depth(RECENT_OPERATIONS), .wants_stragglers = true};
        struct diagnosis *diagnosis = diagnose(&inputs, &(struct environment){0});
        const struct model *model = diagnosis->model;
        FOR_EACH (run, model->runs) {
            if (arrlen(run->ranks) > MOST_RANKS)
                continue;
            const struct verdict *verdict = diagnosis_verdict(diagnosis, run);
            arrput(all_verdicts, verdict);
        }
        FOR_EACH (verdict, all_verdicts)
            report(verdict);
        if (all_verdicts)
            show_comparison(
                &(struct comparison){subject_of(*all_verdicts), subject_of(arrlast(all_verdicts))});
        pack_one(model->processes[arrlast(model->processes)->identity.id % arrlenu(model->processes)]);
    }
}

static void show_record(void *context, const struct record *record) {
    enum { MOST_SHOWN = 64 };
    size_t *shown = context;
    if (record->field_count > MAX_RECORD_FIELDS || record->text_bytes > MAX_RECORD_TEXT)
        fail("a record is too large", record_kind_name(record->kind));
    if (++*shown <= MOST_SHOWN)
        json_decref(record_values(record));
}

void read_everything(struct catalog *catalog) {
    size_t shown = 0;
    FOR_EACH_PTR (source, catalog->processes) {
        process_files_read(source, WHOLE_HISTORY, show_record, &shown);
        copy_whole_trace(source, NULL, 0);
        copy_trace_tail(source, 0, NULL, 0);
    }
}
