/* Where there are only snapshots, and no rank is plainly absent: whether a few stand apart from the rest. */
#include "common/hash.h"
#include "decoder/rules/detectors.h"
#include "decoder/rules/rank_words.h"

/* Equal for ranks at the same line of the user's, or else for those that do the same. */
static uint64_t place_key(const struct snapshot_state *state) {
    const struct thread_activity *activity = &state->activity;
    if (activity->stack && activity->stack->user->is_user)
        return activity->stack->user_hash;
    if (state->place == SNAPSHOT_WAITS || state->place == SNAPSHOT_STOPPED)
        return hash_text(state->place, state->place == SNAPSHOT_WAITS ? state->call : "");
    const struct sample *blocked = activity->is_busy ? NULL : activity->sample;
    uint64_t key = hash_mix(activity->doing, blocked ? blocked->thread.activity : 0);
    return hash_text(key, blocked && *blocked->file == '/' ? blocked->file : "");
}

/* Those outside the one place where more than half of the ranks are; NULL if there is no such place. */
static struct rank **odd_ranks(const struct snapshots *snapshots, size_t *places) {
    struct table counts = {0};
    FOR_EACH (rank, snapshots->ranks) {
        uint64_t key = place_key(&snapshots->states[rank->index]);
        table_set(&counts, key, table_number(&counts, key) + 1);
    }
    struct rank **odd = NULL;
    FOR_EACH (rank, snapshots->ranks)
        if (2 * table_number(&counts, place_key(&snapshots->states[rank->index])) <=
            arrlenu(snapshots->ranks))
            arrput(odd, rank);
    *places = counts.count;
    return arrlen(odd) < arrlen(snapshots->ranks) ? odd : NULL;
}

static void describe_odd(const struct finding *finding, struct description *out) {
    out->summary =
        format("%s elsewhere than the other ranks", ranks_verb(finding->suspects, "stands", "stand"));
    describe_sampled_ranks(out, finding->suspects);
    if (out->analysis->snapshots.by_place[SNAPSHOT_WAITS])
        out->cause = "The ranks took different paths, and wait for each other in different calls.";
    add_details(out, "minority", "{}");
}

static void describe_alike(const struct finding *finding, struct description *out) {
    const struct snapshots *snapshots = &out->analysis->snapshots;
    const size_t *places = finding->lead->details;
    bool all_wait = arrlen(snapshots->by_place[SNAPSHOT_WAITS]) == arrlen(snapshots->ranks);
    add_details(out, all_wait ? "all-wait" : "alike", "{si}", "places", (int)*places);
    out->summary = "no rank that was seen stands out";
    if (!all_wait)
        return;
    out->summary = *places == 1 ? "every rank that was seen waits, at the same line"
                                : "every rank that was seen waits, and none stands out";
    if (out->analysis->untraced)
        add_evidence(out, "they may wait for a rank that has died, or that is on another host");
    else
        add_evidence(out,
                     "calls that differ, a deadlock, a broken link and a long kernel all look like this");
}

static void describe_movement(const struct finding *finding, struct description *out) {
    struct rank **still = (struct rank **)finding->lead->details;
    out->summary = still ? format("some ranks moved between the snapshots, but not %s", ranks_text(still))
                         : "the ranks moved between the snapshots";
    add_details(out, "moves", "{}");
}

void detect_odd_ranks(const struct analysis *analysis, struct candidate **found) {
    const struct snapshots *snapshots = &analysis->snapshots;
    if (!snapshots->ranks || analysis->graph.blockers)
        return;
    size_t *places = allocate(1, sizeof *places);
    struct rank **odd = odd_ranks(snapshots, places), **still = NULL;
    FOR_EACH (rank, snapshots->ranks) {
        const struct snapshot_state *state = &snapshots->states[rank->index];
        if (state->place == SNAPSHOT_STOPPED || (state->place == SNAPSHOT_WAITS && state->is_still))
            arrput(still, rank);
    }
    if (snapshots->moves)
        PROPOSE(found, .code = CODE_NO_ODD_RANK, .severity = still ? SEVERITY_WARNING : SEVERITY_NOTE,
                .details = still, .describe = describe_movement);
    else if (odd)
        PROPOSE(found, .code = CODE_ODD_RANK, .severity = SEVERITY_WARNING, .doubts = DOUBT_RIVAL_CAUSES,
                .suspects = odd, .describe = describe_odd);
    else
        PROPOSE(found, .code = CODE_NO_ODD_RANK, .severity = SEVERITY_WARNING, .details = places,
                .describe = describe_alike);
}
