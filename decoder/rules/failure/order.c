/* Tells causes from consequences. The order of events within one process decides. Clocks are compared only
 * for signals, which say nothing about why they were sent. */
#include "decoder/rules/failure/trouble.h"

#include <errno.h>

#define AFTER_DISCONNECT (10 * SECOND)
#define SLOWEST_EXIT (30 * SECOND)

enum { LONGEST_CHAIN = 64 };

/* Its own timeout, as opposed to a wait that an error cut short. */
static bool timed_out(const struct trouble *trouble) {
    const struct process *process = trouble->process;
    if (trouble->code != &code_rank_exited && trouble->code != &code_crash)
        return false;
    FOR_EACH_PTR (wait, process->waits)
        if (wait->gave_up && wait_is_overdue(wait) && wait->since_ns < trouble->ns)
            return true;
    return false;
}

/* An abort lets the waiting thread run on with stale data, so anything may follow it. */
static bool follows_own_abort(const struct trouble *trouble) {
    FOR_EACH (member, trouble->process->members)
        if (member->aborted_ns < trouble->ns && !member->abandoned &&
            trouble->process->gave_up_ns <= member->aborted_ns)
            return true;
    return false;
}

static bool failed_in_communication(const struct trouble *trouble) {
    const struct ending ending = ending_of(trouble->process);
    return trouble->code == &code_nccl_error || trouble->process->gave_up_ns <= trouble->ns ||
           (ending.traceback && frame_is(ending.traceback->frames[0], FRAME_TORCH_DISTRIBUTED));
}

static bool may_have_provoked(const struct trouble *trouble, const struct fact *disconnect) {
    const struct process *process = trouble->process;
    int64_t ns = disconnect->record.time_ns;
    /* NCCL closes connections in the course of its work, and gives an error when it minds. */
    if (FACT(disconnect, disconnect)->in_nccl && !trouble->is_remote &&
        !(trouble->code == &code_nccl_error && trouble->ns - ns < SECOND))
        return false;
    return ns <= trouble->ns && !recovered_after(process, ns) &&
           (min64(trouble->ns, process->gave_up_ns) - ns < AFTER_DISCONNECT ||
            failed_in_communication(trouble));
}

static bool is_leaving(const struct process *process) {
    FOR_EACH (member, process->members)
        if (member->teardown_ns != NEVER && !member->abandoned)
            return true;
    return false;
}

/* Whether the peer's side closed because something happened to it, rather than in the course of its work. */
static bool peer_had_gone(struct scene *scene, const struct trouble *trouble, struct process *peer,
                          const struct fact *disconnect) {
    const struct trouble *theirs = scene_trouble(scene, peer);
    int64_t ns = shared_time(trouble->process, disconnect->record.time_ns);
    int64_t slack = clock_slack(peer, trouble->process);
    if (theirs && theirs->is_kill)
        return shared_time(peer, min64(peer->last_seen_ns, theirs->ns)) <= ns + slack;
    if (theirs)
        return true;
    if (FACT(disconnect, disconnect)->error == ETIMEDOUT ||
        FACT(disconnect, disconnect)->error == EHOSTUNREACH)
        return false;
    bool vanished =
        !peer->end.known && !process_is_live(peer) && shared_time(peer, peer->last_seen_ns) <= ns + slack;
    if (!vanished && !failed_in_communication(trouble))
        return false;
    if (process_exited_cleanly(peer) || vanished) {
        struct trouble *departure = trouble_of_departure(
            scene, peer, format("%s had finished with it", process_title(trouble->process)));
        scene_add(scene, peer, departure);
    }
    return scene_trouble(scene, peer) || is_leaving(peer);
}

static void find_peer(struct scene *scene, struct trouble *trouble) {
    struct process *process = trouble->process;
    trouble->provoked_ns = NEVER;
    FOR_EACH_FACT (fact, process, KIND_DISCONNECT) {
        struct process *peer = network_peer(&scene->network, process, fact);
        if (!peer || peer == process || fact->record.time_ns >= trouble->provoked_ns ||
            !may_have_provoked(trouble, fact))
            continue;
        if (trouble->is_remote && trouble->ns - fact->record.time_ns < SECOND)
            trouble->far_end = trouble->far_end ?: peer;
        if (peer_had_gone(scene, trouble, peer, fact)) {
            trouble->provoked_ns = fact->record.time_ns;
            trouble->provocation = BY_PEER;
            trouble->provoker = peer;
        }
    }
    if (trouble->is_remote && !trouble->provocation) {
        trouble->provocation = BY_PEER;
        trouble->provoker = trouble->far_end;
    }
}

static bool has_failed_descendant(struct scene *scene, const struct process *process, int64_t ns) {
    FOR_EACH (child, process->children) {
        const struct trouble *trouble = scene_trouble(scene, child);
        if ((trouble && trouble_onset(trouble) <= ns) || has_failed_descendant(scene, child, ns))
            return true;
    }
    return false;
}

static void judge_self_inflicted(struct scene *scene, struct trouble *trouble) {
    if (trouble->provocation || trouble->is_kill)
        return;
    if (follows_own_abort(trouble))
        trouble->provocation = BY_HANG;
    else if (!trouble->is_local)
        find_peer(scene, trouble);
    if (trouble->provocation || trouble->is_local)
        return;
    if (timed_out(trouble))
        trouble->provocation = BY_HANG;
    else if (trouble->process->role != ROLE_RANK &&
             has_failed_descendant(scene, trouble->process, trouble_onset(trouble)))
        trouble->provocation = BY_FAILURE;
}

static bool is_provoked_by_kill(struct scene *scene, const struct trouble *trouble) {
    const struct trouble *theirs = trouble->provoker ? scene_trouble(scene, trouble->provoker) : NULL;
    for (int steps = 0; theirs && !theirs->is_kill && theirs->provoker && steps < LONGEST_CHAIN; steps++)
        theirs = scene_trouble(scene, theirs->provoker);
    return theirs ? theirs->is_kill : trouble->provocation == BY_FAILURE;
}

/* Launchers and schedulers end the survivors of a failure. */
static void judge_kills(struct scene *scene) {
    const struct trouble *first_failure = NULL, *first_kill = NULL;
    FOR_EACH (trouble, scene->troubles) {
        const struct trouble **first = trouble->is_kill ? &first_kill : &first_failure;
        if (!is_provoked_by_kill(scene, trouble) &&
            (!*first || trouble_onset(trouble) < trouble_onset(*first)))
            *first = trouble;
    }
    FOR_EACH (trouble, scene->troubles) {
        if (!trouble->is_kill || trouble->is_local)
            continue;
        const struct process *process = trouble->process;
        int64_t slack = first_failure ? clock_slack(first_failure->process, process) : 0;
        /* A worker tells Ray that it is leaving, and only then begins to shut Python down. */
        if (trouble->is_dismissal && first_failure && first_failure->code == &code_rank_exited)
            slack = SLOWEST_EXIT;
        if (first_failure && trouble_onset(first_failure) <= trouble_onset(trouble) + slack)
            trouble->provocation = BY_FAILURE;
        else if (shared_time(process, min64(process->last_seen_ns, trouble->ns)) >=
                 scene->verdict->graph.hung_at_ns)
            trouble->provocation = BY_HANG;
        if (first_kill && trouble != first_kill && !trouble->provocation &&
            (first_kill->is_local || trouble->sent_after_failure || !equal(trouble->what, first_kill->what) ||
             trouble_onset(trouble) - trouble_onset(first_kill) > SAME_SWEEP))
            trouble->provocation = BY_FAILURE;
    }
}

/* Whether following the provokers from here comes back here, and the others were cut off before this one.
 * It then closed its connections first, and merely lived to see its peers die of that. */
static bool began_cycle(struct scene *scene, const struct trouble *trouble) {
    const struct trouble *at = trouble;
    for (int steps = 0; steps < LONGEST_CHAIN && at && at->provocation == BY_PEER && at->provoker; steps++) {
        if (shared_time(at->process, at->provoked_ns) >
            shared_time(trouble->process, trouble->provoked_ns) + (trouble->is_remote ? NEVER : 0))
            return false;
        if ((at = scene_trouble(scene, at->provoker)) == trouble)
            return true;
    }
    return false;
}

/* Without a cause, what followed a disconnect is the best that is known: unless the peer timed out or fell
 * silent, which other rules report. */
static void promote_if_no_cause(struct scene *scene) {
    struct trouble **promoted = NULL;
    FOR_EACH (trouble, scene->troubles) {
        bool is_timeout =
            trouble->provocation == BY_HANG && trouble->code != &code_connect_failed && !trouble->is_kill;
        if (!trouble->provocation || is_timeout) {
            arrfree(promoted);
            return;
        }
        const struct process *peer = trouble->provoker;
        bool leads_nowhere = !peer || (!scene_trouble(scene, peer) && !is_leaving(peer) &&
                                       !graph_outage(&scene->verdict->graph, peer));
        if (trouble->provocation == BY_PEER && (leads_nowhere || began_cycle(scene, trouble)))
            arrput(promoted, trouble);
    }
    FOR_EACH (trouble, promoted) {
        trouble->provocation = UNPROVOKED;
        trouble->certainty = LIKELY;
    }
    arrfree(promoted);
}

void troubles_order(struct scene *scene) {
    for (ptrdiff_t i = 0; i < arrlen(scene->troubles); i++)
        judge_self_inflicted(scene, scene->troubles[i]);
    judge_kills(scene);
    bool has_firm_cause = false;
    FOR_EACH (trouble, scene->troubles)
        has_firm_cause |= !trouble->provocation && !trouble->follows_any;
    FOR_EACH (trouble, scene->troubles)
        if (has_firm_cause && trouble->follows_any)
            trouble->provocation = BY_FAILURE;
    promote_if_no_cause(scene);
}
