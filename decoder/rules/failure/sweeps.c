/* Whether a killed rank was singled out, or swept away with the others. A launcher that is not traced ends
 * the survivors of a failure just as a scheduler ends a job, and leaves no record of a worker's SIGKILL. */
#include "decoder/job/launchers.h"
#include "decoder/rules/failure/trouble.h"

static bool is_bare_kill(const struct trouble *trouble) {
    return trouble->is_kill && !trouble->is_local && !trouble->untraced;
}

static const struct trouble *earliest(struct trouble **troubles) {
    const struct trouble *first = troubles[0];
    FOR_EACH (trouble, troubles)
        if (trouble_onset(trouble) < trouble_onset(first))
            first = trouble;
    return first;
}

static bool launcher_was_told_to_end(const struct process *process) {
    while ((process = process->parent))
        if (process_fact(process, KIND_SIGNAL_RECEIVED))
            return true;
    return false;
}

static bool has_traced_sender(struct scene *scene, const struct process *process) {
    uint64_t key = signal_key(process, process->identity.pid);
    const struct signal_sent *all = hmget(scene->signals, key);
    FOR_EACH_PTR (sent, all)
        if (sent->sender != process)
            return true;
    return false;
}

/* Whether it too got a request from outside, whatever its handler then made of it. */
static bool was_asked_with(struct scene *scene, const struct process *process, const struct trouble *kill) {
    if (!kill->is_request || arrlen(scene->verdict->run->ranks) < 2 || has_traced_sender(scene, process))
        return false;
    FOR_EACH_FACT (fact, process, KIND_SIGNAL_RECEIVED)
        if (signal_is_request(FACT(kill, fact)->number) &&
            llabs(shared_time(process, fact->record.time_ns) - trouble_onset(kill)) < SAME_SWEEP)
            return true;
    return false;
}

static bool was_outlived(struct scene *scene, const struct trouble *kill) {
    FOR_EACH (rank, scene->verdict->run->ranks) {
        const struct process *process = rank->process;
        const struct trouble *trouble = process ? scene_trouble(scene, process) : NULL;
        if (!process || was_asked_with(scene, process, kill))
            continue;
        int64_t until_ns = trouble ? trouble_onset(trouble) : shared_time(process, process->last_seen_ns);
        if (until_ns > trouble_onset(kill) + SAME_SWEEP || (!trouble && process->liveness == LIVENESS_ALIVE))
            return true;
    }
    return false;
}

/* A rank may die of a peer's disconnect just before its own signal arrives. */
bool sweep_ended_all(struct scene *scene, struct trouble **troubles) {
    FOR_EACH (trouble, troubles)
        if (!is_bare_kill(trouble))
            return false;
    const struct trouble *first = earliest(troubles);
    if (first->is_dismissal && !was_outlived(scene, first))
        return true;
    FOR_EACH (rank, scene->verdict->run->ranks) {
        const struct trouble *trouble = rank->process ? scene_trouble(scene, rank->process) : NULL;
        bool was_swept = trouble && trouble->is_kill && !trouble->provocation && arrlen(troubles) > 1;
        if (rank->process && !was_swept && !launcher_was_told_to_end(rank->process) &&
            !was_asked_with(scene, rank->process, first))
            return false;
    }
    return arrlen(scene->verdict->run->ranks);
}

/* The causes, if they are all ranks that were killed for no known reason. Else NULL. */
static struct trouble **bare_kills(const struct scene *scene) {
    struct trouble **kills = NULL;
    FOR_EACH (trouble, scene->troubles) {
        if (trouble->provocation)
            continue;
        if (!is_bare_kill(trouble) || !arrlen(trouble->process->ranks)) {
            arrfree(kills);
            break;
        }
        arrput(kills, trouble);
    }
    return kills;
}

/* The ranks whose records end without a word: `long_before` the kill, or else at about its time. */
static struct process **vanished(struct scene *scene, const struct trouble *kill, bool long_before) {
    struct process **found = NULL;
    FOR_EACH (world, scene->verdict->run->worlds)
        FOR_EACH (process, world->processes) {
            if (!arrlen(process->ranks) || process->end.known || scene_trouble(scene, process) ||
                !(process->reading.heartbeat.flags & HEARTBEAT_BEATING) ||
                launcher_was_told_to_end(process) || was_asked_with(scene, process, kill))
                continue;
            int64_t slack = clock_slack(process, kill->process);
            int64_t unseen_ns = trouble_onset(kill) - shared_time(process, process->last_seen_ns);
            bool is_gone =
                !process_is_live(process) || (long_before && process->liveness == LIVENESS_UNKNOWN);
            if (is_gone && unseen_ns >= (long_before ? SILENCE + slack : -slack))
                arrput(found, process);
        }
    return found;
}

static bool was_awaited(const struct scene *scene, const struct process *process) {
    FOR_EACH_PTR (root, scene->verdict->graph.roots)
        if (root->kind == ROOT_RANK && root->rank->process == process && root->firm)
            return true;
    return false;
}

static void blame_vanished(struct scene *scene, struct process **gone, bool long_before) {
    FOR_EACH (process, gone) {
        struct trouble *trouble = trouble_of_vanishing(
            scene, process, long_before ? "before the others were ended" : "as the others were ended");
        scene_add(scene, process, trouble);
        if (trouble->is_local || (long_before && was_awaited(scene, process)))
            continue;
        trouble->certainty = POSSIBLE;
        if (!long_before)
            trouble_say(trouble, "nothing shows which came first: the whole job may have been ended at once");
    }
}

static bool ray_ended_another_meanwhile(struct scene *scene, const struct trouble *trouble) {
    FOR_EACH (process, trouble->process->world->processes) {
        const struct trouble *theirs = scene_trouble(scene, process);
        bool is_gone = !process->end.known && !process_is_live(process);
        if (process == trouble->process || !(theirs ? theirs->is_dismissal || theirs->has_vanished : is_gone))
            continue;
        int64_t ns = theirs ? trouble_onset(theirs) : shared_time(process, process->last_seen_ns);
        if (llabs(ns - trouble_onset(trouble)) < SILENCE + clock_slack(process, trouble->process))
            return true;
    }
    return false;
}

/* Ray's own sweep may SIGKILL any worker, and the peers then lose their connections to it all the same. */
static void doubt_vanishings_under_ray(struct scene *scene) {
    FOR_EACH (trouble, scene->troubles)
        if (trouble->has_vanished && !trouble->is_local && trouble->process->world &&
            process_managing_launcher(trouble->process) && ray_ended_another_meanwhile(scene, trouble)) {
            trouble->certainty = POSSIBLE;
            trouble_say(trouble,
                        "other ranks ended at the same time: Ray may have ended the whole job at once");
        }
}

void sweep_find_first(struct scene *scene) {
    doubt_vanishings_under_ray(scene);
    struct trouble **kills = bare_kills(scene);
    const struct trouble *first = kills ? earliest(kills) : NULL;
    if (!first || was_outlived(scene, first)) {
        arrfree(kills);
        return;
    }
    struct process **before = vanished(scene, first, true);
    struct process **meanwhile = !before && first->is_request ? vanished(scene, first, false) : NULL;
    /* Where nothing orders them, the fewer are the odd ones. */
    bool are_survivors = before || (meanwhile && arrlen(meanwhile) <= arrlen(kills));
    if (are_survivors)
        blame_vanished(scene, before ?: meanwhile, before);
    FOR_EACH (kill, kills)
        if (are_survivors) {
            kill->provocation = BY_FAILURE;
        } else if (meanwhile && !kill->is_dismissal) {
            kill->certainty = POSSIBLE;
            trouble_say(kill,
                        "other ranks vanished at the same time: the whole job may have been ended at once");
        }
    arrfree(before);
    arrfree(meanwhile);
    arrfree(kills);
}
