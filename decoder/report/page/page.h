/* The report as one HTML page. It has no script and loads nothing, and its size hardly grows with the number
 * of ranks, since ranks that agree are drawn once. */
#pragma once

#include "decoder/report/figures.h"

void report_page(FILE *out, const struct verdict *verdict);

/* The rest is private to this folder. */

struct page {
    FILE *out;
    const struct verdict *verdict;
    struct merged_row *rows; /* by weight */
    size_t *row_of;          /* by rank->index */
};

/* Printable and escaped, for an element or a quoted attribute. All text from a trace goes through this. */
char *html(const char *text);

/* The CSS class that gives a row its colour throughout the page. */
const char *row_class(const struct page *page, size_t row);

/* "ranks 0-4,6-7", with its world if the run has several. Not yet escaped. */
char *page_ranks(const struct page *page, struct rank **ranks);

extern const char page_style[];
void page_grids(const struct page *page);
void page_waits(const struct page *page);
void page_stacks(const struct page *page);
void page_timeline(const struct page *page);
