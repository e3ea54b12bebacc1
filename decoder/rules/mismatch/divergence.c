#include "decoder/rules/mismatch/divergence.h"

#include "decoder/job/build.h"

enum { ROWS_AROUND = 2, WIDEST_CELL = 70 };

static const struct op *op_at(const struct member *member, int64_t seq) {
    return sequence_op(member->process, &member->collectives, seq);
}

/* Names the user's lines that led to the call; 0 if there are none. */
static uint64_t path_of(const struct op *op) {
    return op && user_frame(op_stack(op)) ? op_stack(op)->user_hash : 0;
}

static struct table paths_of(const struct member *member) {
    struct table paths = {0};
    FOR_EACH_OP (at, member, &member->collectives)
        table_set(&paths, path_of(at.op), true);
    return paths;
}

/* Ranks may rightly take different branches, each with lines of its own. They are out of step when one is at
 * a line that the other runs too, but not at this position. */
struct divergence divergence_find(const struct member *odd, const struct member *usual, int64_t seq) {
    struct divergence found = {.odd = member_at_length(odd), .usual = member_at_length(usual), .seq = seq};
    struct table odd_paths = paths_of(found.odd), usual_paths = paths_of(found.usual);
    FOR_EACH_OP (at, found.odd, &found.odd->collectives) {
        if (at.op->seq >= seq || found.first_seq)
            break;
        uint64_t ours = path_of(at.op), theirs = path_of(op_at(found.usual, at.op->seq));
        if (ours && theirs && ours != theirs &&
            (table_number(&usual_paths, ours) || table_number(&odd_paths, theirs)))
            found.first_seq = at.op->seq;
    }
    table_free(&odd_paths);
    table_free(&usual_paths);
    return found;
}

static char *cell(const struct op *op) {
    return format("%.*s", WIDEST_CELL, op ? format("%-13s %s", op_name(op), stack_place(op_stack(op))) : "-");
}

void describe_divergence(struct description *out, const struct divergence *divergence, const char *odd_title,
                         const char *usual_title) {
    int64_t first = divergence->first_seq, last = divergence->seq, *shown = NULL;
    if (!first)
        return;
    int width = (int)strlen(odd_title);
    for (int64_t at = max64(first - 1, 1); at <= last; at++) {
        arrput(shown, at);
        width = (int)max64(width, (int64_t)strlen(cell(op_at(divergence->odd, at))));
        if (at > first && last - at > ROWS_AROUND + 1)
            at = last - ROWS_AROUND;
    }
    arrput(out->table, format("%-8s %-*s   %s", "", width, odd_title, usual_title));
    FOR_EACH_PTR (at, shown) {
        if (at > shown && at[-1] + 1 != *at)
            arrput(out->table, "...");
        char *line = format("#%-7" PRId64 " %-*s   %s", *at, width, cell(op_at(divergence->odd, *at)),
                            cell(op_at(divergence->usual, *at)));
        if (*at == first || *at == last)
            append(&line, "   <- they %s", *at == first ? "part" : "clash");
        arrput(out->table, line);
    }
    add_evidence(out,
                 "their lines part earlier, at #%" PRId64 ", where the calls still had the same arguments",
                 first);
    json_object_set_new(out->details, "diverged_at", json_integer(first));
}
