#include "decoder/report/grid.h"
#include "decoder/report/page/page.h"
#include "decoder/rules/words.h"

#include <inttypes.h>

enum { MOST_GRIDS = 3, MOST_ROWS = 12 };

static void put_cell(FILE *out, const struct cell *cell) {
    const char *state = cell_state_name(cell->state);
    if (!cell->op) {
        fprintf(out, "<td class='cell %s'>%s", state,
                cell->state == CELL_MISSING ? "not called" : "not seen");
        return;
    }
    const char *arguments = op_arguments(cell->op);
    fprintf(out, "<td class='cell %s' title='%s'>%s<small>%s</small>", state,
            html(format("%s %s %s", op_title(cell->op), arguments, stack_place(op_stack(cell->op)))),
            op_name(cell->op), cell->state == CELL_DIFFERS && *arguments ? html(arguments) : state);
}

static void put_grid(const struct page *page, const struct grid *grid) {
    FILE *out = page->out;
    fprintf(out, "<p class=note>%s</p><div class=wide><table class=grid><tr><th>", html(grid->title));
    for (int i = 0; i < grid->columns; i++)
        fprintf(out, "<th>#%" PRId64, grid->first_seq + i);
    for (const struct grid_row *row = grid->rows; row < grid->rows + min64(arrlen(grid->rows), MOST_ROWS);
         row++) {
        fprintf(out, "\n<tr%s><td class=who>%s", row->has_suspect ? " class=suspect" : "",
                html(page_ranks(page, row->ranks)));
        for (int i = 0; i < grid->columns; i++)
            put_cell(out, &row->cells[i]);
    }
    fputs("\n</table></div>\n", out);
    if (arrlen(grid->rows) > MOST_ROWS)
        fprintf(out, "<p class=note>and %td more rows</p>\n", arrlen(grid->rows) - MOST_ROWS);
}

void page_grids(const struct page *page) {
    struct grid *grids = grids_find(page->verdict, MOST_GRIDS);
    if (grids)
        fputs("<h2>Ranks by operation</h2>\n", page->out);
    FOR_EACH_PTR (grid, grids)
        put_grid(page, grid);
}
