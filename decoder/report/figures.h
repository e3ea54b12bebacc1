/* What tables and pictures share. */
#pragma once

#include "decoder/analysis/hosts/compare.h"
#include "decoder/report/report.h"

char *fine_duration_text(int64_t ns); /* "85us", "1.2ms", "20ms", "3.4s", "11m" */
double in_seconds(int64_t ns);        /* to the microsecond */

/* Printable, and cut to `most` characters, of which the last three are then dots. */
char *clipped(const char *text, size_t most);

/* Those of the first finding, as an array and by rank->index. */
struct rank **verdict_suspects(const struct verdict *verdict);
bool *suspects_by_index(const struct verdict *verdict);

/* The merged rows: those with suspects first, then by size. */
struct merged_row *rows_by_weight(const struct verdict *verdict);

/* The lines of report_text(). */
char **verdict_lines(const struct verdict *verdict);

/* The facts in which a few hosts differ from most, or in which the only two differ. */
struct host_contrasts {
    size_t hosts;
    const char *left, *right; /* titles for `good` and `bad` */
    struct contrast *contrasts;
};
struct host_contrasts host_contrasts(const struct run *run);
