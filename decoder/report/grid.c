#include "decoder/report/grid.h"

#include "common/hash.h"

enum { COLUMNS_AFTER = 2, SIDES_TRIED = 4 };

/* One rank's part in the sequence. */
struct track {
    struct rank *rank;
    const struct op_sequence *sequence; /* NULL if it has issued nothing there */
    bool is_traced;
};

const char *cell_state_name(enum cell_state state) {
    return (const char *[]){"unseen", "finished", "issued", "waiting", "missing", "differs"}[state];
}

static struct track track_at(const struct op *anchor, int index) {
    struct member *member = comm_member(anchor->member->comm, index);
    bool guessed = false;
    struct rank *rank = comm_rank(anchor->member->comm, index, &guessed);
    if (!member)
        return (struct track){.rank = guessed ? NULL : rank};
    if (is_collective(anchor->operation))
        return (struct track){.rank = rank, .sequence = &member->collectives, .is_traced = true};
    bool is_own = member == anchor->member, sends = (anchor->operation == OP_SEND) == is_own;
    int peer = is_own ? anchor->peer : anchor->member->index;
    const struct op_sequence *pair =
        member_pair_sequence(member, sends ? OP_SEND : OP_RECV, peer, anchor->tag);
    return (struct track){.rank = rank, .sequence = pair, .is_traced = true};
}

static struct track *find_tracks(const struct op *anchor) {
    struct track *tracks = NULL;
    bool pairwise = is_pairwise(anchor->operation);
    const struct comm *comm = anchor->member->comm;
    const int ends[] = {anchor->member->index, anchor->peer};
    for (int i = 0; i < (pairwise ? 2 : min64(comm->size, arrlen(comm->world->run->ranks))); i++) {
        struct track track = track_at(anchor, pairwise ? ends[i] : i);
        if (track.rank)
            arrput(tracks, track);
    }
    return tracks;
}

static const struct op *track_op(const struct track *track, int64_t seq) {
    return track->sequence ? sequence_op(track->rank->process, track->sequence, seq) : NULL;
}

static int vote(const struct op *op, const struct op *candidate) {
    if (!op)
        return 0;
    return op_difference(op, candidate) == SAME ? 1 : -1;
}

/* What more than half of those that issued it agree on (by Boyer and Moore's vote), or NULL. */
static const struct op *usual_op(const struct track *tracks, int64_t seq) {
    const struct op *usual = NULL;
    int64_t lead = 0;
    FOR_EACH_PTR (track, tracks) {
        const struct op *op = track_op(track, seq);
        usual = op && !lead ? op : usual;
        lead += vote(op, usual);
    }
    lead = 0;
    FOR_EACH_PTR (track, tracks)
        lead += vote(track_op(track, seq), usual);
    return lead > 0 ? usual : NULL;
}

static enum cell_state state_at(const struct verdict *verdict, const struct track *track, int64_t seq,
                                const struct op *usual) {
    const struct op *op = track_op(track, seq);
    if (!op)
        return track->is_traced && (!track->sequence || track->sequence->last_seq < seq) ? CELL_MISSING
                                                                                         : CELL_UNSEEN;
    if (op_is_aligned(op) && (!usual || op_difference(op, usual) != SAME))
        return CELL_DIFFERS;
    if (verdict->rows[track->rank->index].waiting.op == op)
        return CELL_WAITING;
    bool has_passed =
        op->state != OP_ABORTED && track->rank->process->deps[op->dep].completion <= COMPLETION_PASSED;
    return op->state == OP_FINISHED || has_passed ? CELL_FINISHED : CELL_ISSUED;
}

static uint64_t row_hash(const struct grid_row *row) {
    uint64_t hash = row->merged.has_suspect;
    for (const struct cell *cell = row->cells; cell < row->cells + GRID_COLUMNS; cell++) {
        const struct op *op = cell->op;
        hash = hash_mix(hash_mix(hash, cell->state), op ? op->operation : OP_COUNT);
        if (op && cell->state == CELL_DIFFERS)
            hash = hash_bytes(hash, (int64_t[]){op->count, op->type, op->reduction, op->peer},
                              4 * sizeof(int64_t));
    }
    return hash;
}

static struct grid grid_around(const struct verdict *verdict, const bool *is_suspect,
                               const struct op *anchor) {
    struct track *tracks = find_tracks(anchor);
    int64_t last_seq = anchor->seq;
    FOR_EACH_PTR (track, tracks)
        last_seq = max64(last_seq,
                         track->sequence ? min64(track->sequence->last_seq, anchor->seq + COLUMNS_AFTER) : 0);
    const char *calls = is_collective(anchor->operation) ? "collectives" : "sends and receives";
    struct grid grid = {.title = format("%s on %s", calls, anchor->member->comm->name),
                        .first_seq = max64(last_seq - GRID_COLUMNS + 1, 1),
                        .columns = min64(last_seq, GRID_COLUMNS)};
    const struct op *usual[GRID_COLUMNS];
    for (int i = 0; i < grid.columns; i++)
        usual[i] = usual_op(tracks, grid.first_seq + i);
    struct table known = {0}; /* by a row's hash: its index + 1 */
    FOR_EACH_PTR (track, tracks) {
        struct grid_row row = {.merged.has_suspect = is_suspect[track->rank->index]};
        for (int i = 0; i < grid.columns; i++)
            row.cells[i] = (struct cell){.state = state_at(verdict, track, grid.first_seq + i, usual[i]),
                                         .op = track_op(track, grid.first_seq + i)};
        uint64_t hash = row_hash(&row);
        if (!grid.rows || !table_number(&known, hash)) {
            arrput(grid.rows, row);
            table_set(&known, hash, arrlenu(grid.rows));
        }
        struct merged_row *merged = &grid.rows[table_number(&known, hash) - 1].merged;
        arrput(merged->ranks, track->rank);
    }
    SORT(grid.rows, compare_rows);
    return grid;
}

/* A mismatch that finished may lie far back. */
static const struct op *first_to_differ(const struct rank *rank) {
    FOR_EACH_PTR (op, rank->process->ops) {
        size_t sides = op->member->rank == rank && op_is_aligned(op) ? op_side_count(op) : 0;
        for (size_t i = 0; i < SIDES_TRIED && sides; i++) {
            const struct op *theirs = op_side(op, i * (sides - 1) / (SIDES_TRIED - 1)).op;
            if (theirs && op_difference(op, theirs) != SAME)
                return op;
        }
    }
    return NULL;
}

static void add_anchor(const struct op ***anchors, const struct op *op, ptrdiff_t most) {
    if (!op || !op->seq || arrlen(*anchors) >= most)
        return;
    struct position position = op_position(op);
    FOR_EACH (anchor, *anchors) {
        struct position taken = op_position(anchor);
        if (taken.comm == position.comm && taken.from == position.from && taken.to == position.to)
            return;
    }
    arrput(*anchors, op);
}

static bool lacks_suspect(const struct sync_point *sync_point, const bool *is_suspect) {
    FOR_EACH (rank, sync_point->missing)
        if (is_suspect[rank->index])
            return true;
    return false;
}

/* What to draw grids around: where a suspect differs or is missed, else any wait, else a last one. */
static const struct op **find_anchors(const struct verdict *verdict, const bool *is_suspect, ptrdiff_t most) {
    const struct op **anchors = NULL;
    struct rank **suspects = verdict_suspects(verdict);
    struct merged_row *rows = report_merge_rows(verdict);
    if (arrlen(suspects) && suspects[0]->process)
        add_anchor(&anchors, first_to_differ(suspects[0]), most);
    for (int any = 0; any < 2; any++)
        FOR_EACH_PTR (row, rows) {
            const struct waiting *waiting = &verdict->rows[row->ranks[0]->index].waiting;
            if (any || row->has_suspect ||
                (waiting->sync_point && lacks_suspect(waiting->sync_point, is_suspect)))
                add_anchor(&anchors, waiting->op, most);
        }
    for (int any = 0; any < 2; any++)
        FOR_EACH (rank, any ? verdict->run->ranks : suspects)
            if (!anchors && rank->process && arrlen(rank->process->ops))
                add_anchor(&anchors, &arrlast(rank->process->ops), most);
    return anchors;
}

struct grid *grids_find(const struct verdict *verdict, ptrdiff_t most) {
    struct grid *grids = NULL;
    const bool *is_suspect = suspects_by_index(verdict);
    FOR_EACH (anchor, find_anchors(verdict, is_suspect, most)) {
        struct grid grid = grid_around(verdict, is_suspect, anchor);
        if (grid.rows)
            arrput(grids, grid);
    }
    return grids;
}
