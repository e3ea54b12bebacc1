/* Groups the ranks that do the same into rows, and tells which are suspects. */
#pragma once

#include "decoder/diagnosis/verdict.h"

struct merged_row {
    struct rank **ranks;
    const char *text, *place;
    bool has_suspect;
};

/* The leading finding's suspects, as an array and by rank->index. */
struct rank **verdict_suspects(const struct verdict *verdict);
bool *suspects_by_index(const struct verdict *verdict);

/* Past this many, rows that wait in the same call on different communicators are merged too. */
enum { MOST_TEXT_ROWS = 8 };
struct merged_row *report_merge_rows(const struct verdict *verdict); /* by first rank */

/* For SORT, of rows or of structs that begin with one: suspects first, then the larger. */
int compare_rows(const void *a, const void *b);

/* The merged rows in that order, with the suspects in rows of their own. */
struct merged_row *rows_by_weight(const struct verdict *verdict);
