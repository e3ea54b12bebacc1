/* Shows a verdict. Nothing here diagnoses. */
#pragma once

#include "decoder/base/terminal.h"
#include "decoder/rules/verdict.h"

#include <jansson.h>
#include <stdio.h>

/* `all` holds a verdict for each run in the traces, `verdict` among them. It may be NULL. */
void report_text(FILE *out, const struct verdict *verdict, struct verdict **all);
json_t *report_json(const struct verdict *verdict, struct verdict **all);

/* The same, with no elements in `processes` and `ranks`. */
json_t *report_json_outline(const struct verdict *verdict, struct verdict **all);

/* Prints what report_json() gives, and holds only one rank's part of it at a time. */
void report_print_json(FILE *out, const struct verdict *verdict, struct verdict **all);

void report_processes(FILE *out, const struct verdict *verdict);

/* Whole stacks, each once with the ranks that share it. */
void report_stacks(FILE *out, const struct verdict *verdict);

/* Ranks whose rows are equal. */
struct merged_row {
    struct rank **ranks;
    const char *text, *place;
    bool has_suspect;
};

/* Past this many, rows that wait in the same call on different communicators are merged too. */
enum { MOST_TEXT_ROWS = 8 };
struct merged_row *report_merge_rows(const struct verdict *verdict); /* by first rank */

char *report_headline(const struct verdict *verdict);   /* not yet printable */
enum style report_style(const struct verdict *verdict); /* of the headline */
const char *role_name(enum role role);
