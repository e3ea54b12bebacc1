/* Ranks by operations: one sequence around the place that matters, with equal ranks sharing a row. */
#pragma once

#include "decoder/report/rows.h"

enum { GRID_COLUMNS = 8 };

struct cell {
    enum cell_state {
        CELL_UNSEEN, /* older than what was read, or the rank left no trace */
        CELL_FINISHED,
        CELL_ISSUED, /* and not known to have finished */
        CELL_WAITING,
        CELL_MISSING,
        CELL_DIFFERS, /* from what most ranks called */
    } state;
    const struct op *op; /* of the row's first rank, or NULL */
};

struct grid_row {
    struct merged_row merged; /* without texts */
    struct cell cells[GRID_COLUMNS];
};

struct grid {
    const char *title;
    int64_t first_seq, columns;
    struct grid_row *rows; /* the suspects first, then by size */
};

/* Up to `most`, the most telling first. None if the run has no operation. */
struct grid *grids_find(const struct verdict *verdict, ptrdiff_t most);
const char *cell_state_name(enum cell_state state);
