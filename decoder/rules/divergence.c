#include "decoder/rules/divergence.h"

#include "decoder/job/build.h"
#include "decoder/replay/history.h"
#include "decoder/rules/words.h"

#include <inttypes.h>

enum { ROWS_AROUND = 2, WIDEST_CELL = 70 };

struct path_set {
    uint64_t key;
    bool value;
};

static const struct op *op_at(const struct member *member, int64_t seq) {
    return sequence_op(member->process, &member->collectives, seq);
}

static uint64_t path_of(const struct op *op) {
    return op_stack(op) && op_stack(op)->user->is_user ? op_stack(op)->user_hash : 0;
}

static struct path_set *paths_of(const struct member *member) {
    struct path_set *paths = NULL;
    FOR_EACH_OP (at, member, &member->collectives)
        hmput(paths, path_of(at.op), true);
    return paths;
}

/* Ranks take different branches, each with lines of its own. It is a slip when a rank is at a line that
 * the other runs too, but not at this position. */
static int64_t first_slip(const struct member *odd, const struct member *usual, int64_t end) {
    struct path_set *odd_paths = paths_of(odd), *usual_paths = paths_of(usual);
    int64_t slip = 0;
    FOR_EACH_OP (at, odd, &odd->collectives) {
        const struct op *ours = at.op, *theirs = op_at(usual, ours->seq);
        if (ours->seq >= end || slip)
            break;
        if (theirs && path_of(ours) && path_of(theirs) && path_of(ours) != path_of(theirs) &&
            (hmget(usual_paths, path_of(ours)) || hmget(odd_paths, path_of(theirs))))
            slip = ours->seq;
    }
    hmfree(odd_paths);
    hmfree(usual_paths);
    return slip;
}

static char *cell(const struct op *op) {
    if (!op)
        return format("-");
    const char *name = op_name(op);
    return format("%.*s", WIDEST_CELL, format("%-13s %s", name, stack_place(op_stack(op))));
}

int64_t divergence_show(struct finding *finding, const struct member *odd, const char *odd_title,
                        const struct member *usual, const char *usual_title, int64_t seq) {
    odd = member_at_length(odd);
    usual = member_at_length(usual);
    int64_t slip = first_slip(odd, usual, seq), *shown = NULL;
    if (!slip)
        return 0;
    for (int64_t at = max64(slip - 1, 1); at <= seq; at++) {
        arrput(shown, at);
        if (at > slip && seq - at > ROWS_AROUND + 1)
            at = seq - ROWS_AROUND;
    }
    int width = (int)strlen(odd_title);
    FOR_EACH (at, shown)
        width = (int)max64(width, (int64_t)strlen(cell(op_at(odd, at))));
    arrput(finding->table, format("%-8s %-*s   %s", "", width, odd_title, usual_title));
    FOR_EACH_PTR (at, shown) {
        if (at > shown && at[-1] + 1 != *at)
            arrput(finding->table, "...");
        arrput(finding->table, format("#%-7" PRId64 " %-*s   %s%s", *at, width, cell(op_at(odd, *at)),
                                      cell(op_at(usual, *at)),
                                      *at == slip  ? "   <- they part"
                                      : *at == seq ? "   <- they clash"
                                                   : ""));
    }
    finding_say(finding,
                "their lines part earlier, at #%" PRId64 ", where the calls still had the same arguments",
                slip);
    return slip;
}
