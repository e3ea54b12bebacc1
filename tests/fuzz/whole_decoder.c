#include "tests/fuzz/whole_decoder.h"

#include "decoder/read/excerpt.h"
#include "decoder/report/record_text.h"
#include "decoder/report/report.h"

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

static void report(const struct verdict *verdict, struct verdict **all) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    report_text(out, verdict, all);
    report_processes(out, verdict);
    report_stacks(out, verdict);
    json_t *json = report_json(verdict, all);
    if (!json || json_dumpf(json, out, JSON_COMPACT))
        fail("there is no JSON", verdict->run->id);
    json_decref(json);
    fclose(out);
    if (strlen(text) != size)
        fail("a report holds a NUL", text);
    require_printable(text);
    free(text);
}

void decode_everything(struct catalog *catalog) {
    if (arrlen(catalog->sources)) {
        struct model *model = model_build(catalog, RECENT_OPERATIONS);
        struct verdict **all = NULL;
        FOR (run, model->runs) {
            if (arrlen(run->ranks) > MOST_RANKS)
                continue;
            struct verdict *verdict = verdict_reach(model, run);
            arrput(all, verdict);
        }
        FOR (verdict, all)
            report(verdict, all);
    }
    release_all();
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
    EACH (source, catalog->sources) {
        source_read(source, WHOLE_HISTORY, show_record, &shown);
        excerpt_whole(source, NULL);
        excerpt_tail(source, 0, NULL);
    }
    release_all();
}
