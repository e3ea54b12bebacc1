#include "decoder/cli/diff/show.h"

enum { MOST_ROWS = 16, MOST_UNCOMPARED = 6, WIDEST_COLUMN = 48 };

struct layout {
    FILE *out;
    int label_width, good_width;
};

static int widen(int width, const char *text) {
    size_t length = strlen(printable(text));
    return length > WIDEST_COLUMN ? width : (int)max64(width, (int64_t)length);
}

/* A value that is too long for its column goes on a line of its own, and is never cut. */
static void put_row(const struct layout *layout, const char *label, const char *good, const char *bad) {
    char *shown = printable(good);
    if (strlen(shown) > WIDEST_COLUMN)
        fprintf(layout->out, "  %s\n      good: %s\n      bad:  %s\n", printable(label), shown,
                printable(bad));
    else
        fprintf(layout->out, "  %-*s  %-*s  %s\n", layout->label_width, printable(label), layout->good_width,
                shown, printable(bad));
}

static const char *heading_of(const struct change *change, bool any_bears) {
    if (!equal(change->kind, "host"))
        return "behaviour";
    if (!any_bears)
        return "hosts";
    return change->difference.bears ? "host facts that bear on it, most first" : "other host facts";
}

static void put_table(FILE *out, const struct comparison *comparison, ptrdiff_t rows) {
    const char *good = comparison->seeks_odd_host ? "most hosts" : "good",
               *bad = comparison->seeks_odd_host ? "the rest" : "bad";
    struct layout layout = {.out = out, .good_width = (int)strlen(good)};
    bool any_bears = false;
    for (const struct change *change = comparison->changes; change < comparison->changes + rows; change++) {
        layout.label_width = widen(layout.label_width, change->difference.label);
        layout.good_width = widen(layout.good_width, change->difference.good);
        any_bears |= change->difference.bears && equal(change->kind, "host");
    }
    put_row(&layout, "", good, bad);
    const char *heading = NULL;
    for (const struct change *change = comparison->changes; change < comparison->changes + rows; change++) {
        const struct contrast *difference = &change->difference;
        if (!equal(heading, heading_of(change, any_bears)))
            fprintf(out, "%s\n", heading_of(change, any_bears));
        heading = heading_of(change, any_bears);
        put_row(&layout, difference->label, difference->good,
                difference->why && difference->bears ? format("%s   (%s)", difference->bad, difference->why)
                                                     : difference->bad);
    }
}

static const char *subject_text(const struct subject *subject) {
    const char *hosts =
        arrlen(subject->hosts) == 1 ? subject->hosts->name : format("%td hosts", arrlen(subject->hosts));
    return printable(subject->verdict
                         ? format("%s: run %s on %s", subject->operand, subject->verdict->run->id, hosts)
                         : format("%s: a snapshot of %s", subject->operand, hosts));
}

static void put_uncompared(FILE *out, const char **names) {
    for (ptrdiff_t i = 0; i < min64(arrlen(names), MOST_UNCOMPARED); i++)
        fprintf(out, "%s%s",
                i ? ", " : "not compared (known on one side only, or withheld under another key): ",
                printable(names[i]));
    if (arrlen(names) > MOST_UNCOMPARED)
        fprintf(out, " and %td more", arrlen(names) - MOST_UNCOMPARED);
    if (names)
        fputc('\n', out);
}

void comparison_print(FILE *out, const struct comparison *comparison, bool all) {
    ptrdiff_t count = arrlen(comparison->changes), rows = all ? count : min64(count, MOST_ROWS);
    if (!count) {
        fprintf(out, comparison->seeks_odd_host ? "no host stands out\n" : "no differences\n");
        put_uncompared(out, comparison->uncompared);
        return;
    }
    put_table(out, comparison, rows);
    if (rows < count)
        fprintf(out, "  and %td more; --all shows them\n", count - rows);
    fputc('\n', out);
    put_uncompared(out, comparison->uncompared);
    if (comparison->seeks_odd_host)
        fprintf(out, "in    %s\n", subject_text(&comparison->bad));
    else
        fprintf(out, "good: %s\nbad:  %s\n", subject_text(&comparison->good), subject_text(&comparison->bad));
}

static json_t *subject_json(const struct subject *subject) {
    const char **hosts = NULL;
    FOR_EACH_PTR (host, subject->hosts)
        arrput(hosts, host->name);
    const struct verdict *verdict = subject->verdict;
    return json_pack("{so so so so}", "path", json_text(subject->operand), "run",
                     json_text(verdict ? verdict->run->id : NULL), "state",
                     json_text(verdict ? state_name(verdict->state) : NULL), "hosts", json_texts(hosts));
}

void comparison_print_json(FILE *out, const struct comparison *comparison) {
    json_t *differences = json_array();
    FOR_EACH_PTR (change, comparison->changes) {
        const struct contrast *difference = &change->difference;
        json_array_append_new(
            differences,
            json_pack("{ss so so so so sb so so}", "kind", change->kind, "name", json_text(difference->name),
                      "label", json_text(difference->label), "good", json_text(difference->good), "bad",
                      json_text(difference->bad), "relevant", difference->bears, "why",
                      json_text(difference->why), "odd_hosts", json_texts(difference->odd_hosts)));
    }
    json_t *report = json_pack("{si so so so so}", "schema", 1, "good", subject_json(&comparison->good),
                               "bad", subject_json(&comparison->bad), "differences", differences,
                               "not_compared", json_texts(comparison->uncompared));
    json_print(out, report, JSON_INDENT(2));
}
