#include "common/hash.h"
#include "decoder/base/parallel.h"
#include "decoder/replay/history.h"
#include "decoder/rules/divergence.h"
#include "decoder/rules/old_clash.h"
#include "decoder/rules/words.h"

#include <inttypes.h>

static const struct code mismatch = {
    "collective-mismatch", "Ranks made different calls at the same position",
    "NCCL and Gloo pair calls by their order alone: the Nth collective of each member of a communicator, or\n"
    "the Nth send and receive of a pair. These differed in kind, count, type, reduction or root, or one "
    "rank\n"
    "made a call that the others never did. The job may hang, crash, or finish with wrong numbers, so this "
    "is\n"
    "an error even if it exited with 0. The suspects are the minority, or both sides on a tie.\n\n"
    "Usual causes:\n"
    "  - A collective or a barrier under `if rank == 0`, often hidden in saving or logging.\n"
    "  - Uneven data: one rank has a batch more. Use drop_last=True, or DDP's join().\n"
    "  - A tensor whose shape or type depends on the data, such as a last batch or a metric.\n"
    "  - A rank skipped a step, after a NaN or a caught exception.\n\n"
    "When the ranks' lines parted before their arguments did, the report shows both places in two columns."};
REGISTER(codes, mismatch);

enum { MOST_CAMPS = 64, MOST_FINDINGS = 8 };

/* Members that made the same call. */
struct camp {
    const struct op *op;
    struct rank **ranks;
};

static struct camp *camps_at(const struct op *op) {
    struct camp *camps = NULL;
    for (size_t i = 0; i < op_side_count(op); i++) {
        const struct op *theirs = op_side(op, i).op;
        if (!theirs)
            continue;
        ptrdiff_t at = 0;
        while (at < min64(arrlen(camps), MOST_CAMPS - 1) && op_difference(camps[at].op, theirs))
            at++;
        if (at == arrlen(camps))
            arrput(camps, (struct camp){theirs});
        arrput(camps[at].ranks, theirs->member->rank);
    }
    return camps;
}

/* NULL on a tie. */
static const struct camp *majority_of(const struct camp *camps) {
    const struct camp *largest = camps;
    FOR_EACH_PTR (camp, camps)
        largest = arrlen(camp->ranks) > arrlen(largest->ranks) ? camp : largest;
    FOR_EACH_PTR (camp, camps)
        if (camp != largest && arrlen(camp->ranks) == arrlen(largest->ranks))
            return NULL;
    return largest;
}

static bool counts(const struct op *op) {
    return op->issued_ns <= op->member->process->gave_up_ns && !op->member->abandoned;
}

/* Whether an earlier member had the same folded stretch. */
static bool is_repeat(struct table *spans, const struct op_run *span) {
    uint64_t key = hash_mix(hash_mix((uintptr_t)span->ops, span->first_seq), span->count);
    bool is_known = table_number(spans, key);
    table_set(spans, key, true);
    return is_known;
}

/* Compares each member with the first that has the operation, which finds any difference. */
static const struct op *first_collective_clash(const struct comm *comm) {
    struct table places = {0}, spans = {0};
    struct op *firsts = NULL;
    const struct op *clash = NULL;
    FOR_EACH (member, comm->members)
        FOR_EACH_OP (at, member, &member->collectives) {
            if ((clash && at.op->seq >= clash->seq) || !counts(at.op))
                break;
            size_t place = table_number(&places, at.op->seq);
            if (at.op_run && at.op->seq == at.op_run->first_seq && is_repeat(&spans, at.op_run)) {
                sequence_skip_op_run(&at);
            } else if (!place) {
                arrput(firsts, *at.op);
                table_set(&places, at.op->seq, arrlenu(firsts));
            } else if (op_difference(&firsts[place - 1], at.op)) {
                clash = sequence_op(member->process, &member->collectives, at.op->seq);
            }
        }
    table_free(&places);
    table_free(&spans);
    arrfree(firsts);
    return clash;
}

static const struct op *first_clash_of_sends(const struct member *member, struct pair_key key,
                                             const struct op_sequence *sends) {
    struct member *peer = comm_member(member->comm, key.peer);
    const struct op_sequence *receives =
        peer ? member_pair_sequence(peer, OP_RECV, member->index, key.tag) : NULL;
    if (!receives || peer->receives_from_any)
        return NULL;
    FOR_EACH_OP (at, member, sends) {
        struct op room;
        const struct op *theirs = sequence_peek(peer->process, receives, at.op->seq, &room);
        if (theirs && theirs->issued_ns <= peer->process->gave_up_ns && counts(at.op) &&
            op_difference(at.op, theirs))
            return sequence_op(member->process, sends, at.op->seq);
    }
    return NULL;
}

static const struct op *first_pair_clash(const struct comm *comm) {
    const struct op *first = NULL;
    FOR_EACH (member, comm->members)
        FOR_EACH_ENTRY (pair, member->pairs) {
            const struct op *op =
                pair->key.operation == OP_SEND ? first_clash_of_sends(member, pair->key, pair->value) : NULL;
            if (op && (!first || shared_time(member->process, op->issued_ns) <
                                     shared_time(first->member->process, first->issued_ns)))
                first = op;
        }
    return first;
}

static char *call_text(const struct op *op, enum difference difference) {
    const char *name = op_name(op);
    return difference == OTHER_KIND && op->flags & OP_IS_BARRIER
               ? format("a barrier")
               : format("%s%s%s", name, *op_arguments(op) ? " of " : "", op_arguments(op));
}

static void explain_clash(struct finding *finding, enum difference difference, bool slipped) {
    static const char *const causes[] = {
        [OTHER_KIND] =
            "One side makes a call that the other skips, as under `if rank == 0` or with uneven data.",
        [OTHER_TYPE] =
            "The tensor's type differs between ranks, or one side made a call that the other skipped.",
        [OTHER_COUNT] =
            "The tensor's size differs between ranks, or one side made a call that the other skipped.",
        [OTHER_ROOT] = "The ranks disagree on the root. It must be the same on all of them.",
        [OTHER_REDUCTION] =
            "The ranks ask for different reductions, so the result is wrong without any error."};
    finding->cause =
        slipped ? "One side ran a call more or less than the other, as with an uneven number of batches."
                : causes[difference];
    finding_advise(
        finding, slipped || difference == OTHER_KIND
                     ? "make every rank of the group run the same calls in the same order, at the lines shown"
                     : "give this call the same arguments on every rank, at the lines shown");
}

static bool any_finished(const struct op *op) {
    for (size_t i = 0; i < op_side_count(op); i++)
        if (op_side(op, i).op && op_side(op, i).op->state == OP_FINISHED)
            return true;
    return false;
}

/* After a slip, whatever else stops on these ranks follows from it. A clash that finished and was
 * followed by healthy work leaves a later absence standing. */
static void claim_roots(struct verdict *verdict, struct finding *finding, const struct op *op,
                        bool was_survived) {
    const struct comm *comm = op->member->comm;
    FOR_EACH_PTR (root, verdict->graph.roots) {
        const struct sync_point *sync_point = root->sync_point;
        bool is_here = sync_point && sync_point->comm == comm;
        bool is_lively_absence = root->kind == ROOT_RANK && !root->left && root->rank->process &&
                                 !process_exited_cleanly(root->rank->process);
        if (root->explained || root->longest->process->world != comm->world ||
            (is_lively_absence && was_survived))
            continue;
        if (is_here || root->left || root->kind == ROOT_MISMATCH || root->kind == ROOT_CYCLE)
            finding_explains(finding, root);
    }
}

static bool shares_a_suspect(const struct finding *finding, const struct camp *camps) {
    struct table suspects = {0};
    bool found = false;
    FOR_EACH (rank, finding->suspects)
        table_set(&suspects, rank->index, true);
    FOR_EACH_PTR (camp, camps)
        FOR_EACH (rank, camp == majority_of(camps) ? NULL : camp->ranks)
            found |= table_number(&suspects, rank->index);
    table_free(&suspects);
    return found;
}

/* A rank that is out of step on one communicator soon is on the next. */
static bool follows_earlier_clash(struct verdict *verdict, const struct op *op, struct camp *camps) {
    FOR_EACH (earlier, verdict->findings)
        if (earlier->code == &mismatch && shares_a_suspect(earlier, camps)) {
            finding_say(earlier, "the calls also differ at %s on %s", op_title(op), op->member->comm->name);
            claim_roots(verdict, earlier, op, true);
            return true;
        }
    return false;
}

static void report_clash(struct verdict *verdict, const struct op *op) {
    struct camp *camps = camps_at(op);
    if (arrlen(camps) < 2 || follows_earlier_clash(verdict, op, camps))
        return;
    const struct camp *majority = majority_of(camps), *usual = majority ?: &camps[1],
                      *odd = &camps[usual == camps];
    const struct comm *comm = op->member->comm;
    enum difference difference = op_difference(odd->op, usual->op);
    struct finding *finding = verdict_add(verdict, &mismatch, CERTAIN, NULL);
    size_t heard = 0;
    FOR_EACH_PTR (camp, camps) {
        heard += arrlenu(camp->ranks);
        FOR_EACH (rank, camp == majority ? NULL : camp->ranks)
            arrput(finding->suspects, rank);
    }
    if (majority && is_collective(op->operation) && 2 * arrlen(majority->ranks) <= comm->size &&
        heard < (size_t)comm->size)
        finding->certainty = LIKELY; /* those who have not come may yet side with the minority */
    finding->summary =
        format("%s called %s where %s called %s", ranks_text(odd->ranks), call_text(odd->op, difference),
               ranks_text(usual->ranks), call_text(usual->op, difference));
    finding->at_ns = shared_time(odd->op->member->process, odd->op->issued_ns);
    bool finished = any_finished(op), slipped = false;
    finding_say(finding, "this is %s #%" PRId64 " on %s%s",
                is_collective(op->operation) ? "collective" : "the pair's transfer", op->seq, comm->name,
                finished ? "; it finished, so its results cannot be trusted" : "");
    for (const struct camp *camp = camps; camp < camps + min64(arrlen(camps), 4); camp++)
        if (verdict->graph.waiting[camp->ranks[0]->index].op != camp->op)
            finding_say(finding, "%s called %s at %s", ranks_text(camp->ranks),
                        call_text(camp->op, difference), stack_place(op_stack(camp->op)));
    if (is_collective(op->operation))
        slipped = divergence_show(finding, odd->op->member, ranks_text(odd->ranks), usual->op->member,
                                  ranks_text(usual->ranks), op->seq);
    explain_clash(finding, difference, slipped);
    const struct op *next = is_collective(op->operation)
                                ? sequence_op(op->member->process, &op->member->collectives, op->seq + 1)
                                : op;
    claim_roots(verdict, finding, op,
                finished && difference != OTHER_KIND && !slipped &&
                    (difference == OTHER_REDUCTION || (next && any_finished(next))));
}

/* ---- A call that most ranks never made ---- */

static bool is_done_with(const struct member *member) {
    return process_exited_cleanly(member->process) ||
           (member->teardown_ns != NEVER && !member->process->end.known &&
            !process_fact(member->process, KIND_ERROR));
}

static void report_extra_call(struct verdict *verdict, struct root *root) {
    const struct op *op = root->sync_point->op;
    const struct member *usual = NULL;
    struct rank **callers = NULL, **leavers = NULL;
    for (size_t i = 0; i < op_side_count(op); i++) {
        struct side side = op_side(op, i);
        if (side.issued)
            arrput(callers, side.member->rank);
        else if (is_done_with(side.member) ||
                 (root->left && !side.member->process->end.known &&
                  verdict->graph.waiting[side.member->rank->index].wait &&
                  verdict->graph.waiting[side.member->rank->index].wait->kind == WAIT_TEARDOWN))
            arrput(leavers, (usual = side.member)->rank);
    }
    if (!usual || 2 * arrlen(leavers) <= op->member->comm->size)
        return;
    struct finding *finding = verdict_add(verdict, &mismatch, LIKELY,
                                          format("%s called %s, which the other ranks never did",
                                                 ranks_text(callers), sync_point_text(root->sync_point)));
    finding->suspects = callers;
    finding->at_ns = shared_time(op->member->process, op->issued_ns);
    finding_say(finding, "%s made %" PRId64 " collectives on it, and then %s", ranks_text(leavers),
                usual->collectives.last_seq,
                usual->process->end.known ? "exited with status 0" : "began to tear down");
    divergence_show(finding, op->member, ranks_text(callers), usual, ranks_text(leavers), op->seq);
    explain_clash(finding, OTHER_KIND, true);
    claim_roots(verdict, finding, op, false);
}

/* A root or an unwaited call lets a rank exit with a collective that nobody matched. */
static void report_uneven_end(struct verdict *verdict, const struct comm *comm) {
    int64_t fewest = NEVER;
    FOR_EACH (member, comm->members) {
        const struct process *process = member->process;
        if (!process_exited_cleanly(process) || member->abandoned || process->gave_up_ns != NEVER ||
            process->reading.damage || process->reading.heartbeat.records_lost)
            return;
        fewest = min64(fewest, member->collectives.last_seq);
    }
    struct rank **callers = NULL, **others = NULL;
    const struct op *op = NULL;
    FOR_EACH (member, comm->members) {
        op = op ?: sequence_op(member->process, &member->collectives, fewest + 1);
        if (member->collectives.last_seq > fewest)
            arrput(callers, member->rank);
        else
            arrput(others, member->rank);
    }
    if (!op || verdict_has_error(verdict))
        return;
    struct finding *finding =
        verdict_add(verdict, &mismatch, LIKELY,
                    format("%s called %s on %s, which %s never did", ranks_text(callers), op_title(op),
                           comm->name, ranks_text(others)));
    FOR_EACH (rank, arrlen(callers) <= arrlen(others) ? callers : NULL)
        arrput(finding->suspects, rank);
    FOR_EACH (rank, arrlen(others) <= arrlen(callers) ? others : NULL)
        arrput(finding->suspects, rank);
    finding_say(finding, "the call is at %s; every member then exited with status 0",
                stack_place(op_stack(op)));
    explain_clash(finding, OTHER_KIND, false);
}

/* Returns whether the checkpoints show one. */
static bool report_old_clash(struct verdict *verdict, const struct comm *comm, struct old_clash clash) {
    if (!clash.suspects)
        return false;
    struct finding *finding = verdict_add(
        verdict, &mismatch, LIKELY,
        format("%s differed in a %s on %s, between #%" PRId64 " and #%" PRId64, ranks_text(clash.suspects),
               clash.is_pairwise ? "send and its receive" : "collective", comm->name, clash.first_seq,
               clash.last_seq));
    finding->suspects = clash.suspects;
    finding_say(finding,
                "that is older than the records that were read; checksums of the calls' arguments show it");
    finding_advise(finding,
                   "to see the call, if the files still hold it, add --full-history to `ranktrace diagnose`");
    const struct member *first = comm->members[0];
    if (arrlen(first->collectives.ops))
        claim_roots(verdict, finding, &first->process->ops[arrlast(first->collectives.ops)], true);
    return true;
}

static int compare_times(const void *a, const void *b) {
    const struct op *first = *(const struct op *const *)a, *second = *(const struct op *const *)b;
    return COMPARE(shared_time(first->member->process, first->issued_ns),
                   shared_time(second->member->process, second->issued_ns));
}

struct first_clashes {
    const struct comm *comm;
    const struct op *collective, *pair; /* or NULL */
};

/* Touches only that communicator's members. */
static void find_first_clashes(void *all, int worker __attribute__((unused)), size_t index) {
    struct first_clashes *found = (struct first_clashes *)all + index;
    found->collective = first_collective_clash(found->comm);
    found->pair = first_pair_clash(found->comm);
}

static void check_world(struct verdict *verdict, const struct world *world) {
    struct first_clashes *firsts = NULL;
    FOR_EACH (comm, world->comms)
        arrput(firsts, (struct first_clashes){comm});
    parallel_each("comparing calls", arrlenu(firsts), find_first_clashes, firsts);
    const struct op **clashes = NULL;
    FOR_EACH_PTR (first, firsts) {
        const struct comm *comm = first->comm;
        const struct op *collective = first->collective, *pair = first->pair;
        if (arrlen(verdict->findings) < MOST_FINDINGS &&
            !report_old_clash(verdict, comm,
                              old_collective_clash(comm, collective ? collective->seq : NEVER)) &&
            collective)
            arrput(clashes, collective);
        if (pair)
            arrput(clashes, pair);
        else if (arrlen(verdict->findings) < MOST_FINDINGS)
            report_old_clash(verdict, comm, old_pair_clash(comm));
    }
    arrfree(firsts);
    SORT(clashes, compare_times);
    for (ptrdiff_t i = 0; i < min64(arrlen(clashes), MOST_FINDINGS); i++)
        report_clash(verdict, clashes[i]);
    FOR_EACH (comm, world->comms)
        report_uneven_end(verdict, comm);
}

static bool was_left_behind(const struct root *root) {
    const struct op *op = root->kind == ROOT_RANK ? root->sync_point->op : NULL;
    return op && is_collective(op->operation) && root->sync_point->completion == COMPLETION_CANNOT_FINISH &&
           wait_ns(root->longest) >= min64(SECOND, root->longest->process->stall_ns / 4) &&
           (root->left || (root->rank->process && process_exited_cleanly(root->rank->process)));
}

static void apply(struct verdict *verdict) {
    const struct sync_point *tried = NULL;
    FOR_EACH (world, verdict->run->worlds)
        check_world(verdict, world);
    FOR_EACH_PTR (root, verdict->graph.roots)
        if (!root->explained && root->sync_point != tried && was_left_behind(root) &&
            arrlen(verdict->findings) < MOST_FINDINGS) {
            tried = root->sync_point;
            report_extra_call(verdict, root);
        }
}

static const struct rule mismatches = {ORDER_MISMATCH, apply};
REGISTER(rules, mismatches);
