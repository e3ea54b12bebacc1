/* Reports the first deaths and errors of a run, and takes over the waits that follow from them. */
#include "decoder/rules/activity.h"
#include "decoder/rules/failure/trouble.h"

#define SUSPICIOUS_WAIT (5 * SECOND)

enum { MOST_VARIANTS = 3 };

static examiner *const examiners[] = {examine_fault,    examine_shortage, examine_bind, examine_interface,
                                      examine_lookup,   examine_connect,  examine_cuda, examine_nccl,
                                      examine_children, examine_abort,    examine_kill, examine_exit};

/* ---- Whose trouble counts ---- */

static bool has_later_attempt(const struct verdict *verdict, const struct process *launcher) {
    FOR_EACH (child, launcher->children)
        if ((child->world && child->world->started_ns > verdict->run->ended_ns) ||
            has_later_attempt(verdict, child))
            return true;
    return false;
}

/* A script may shrug off a helper's death, and a launcher's ending belongs to its last attempt. */
static bool speaks_for_job(const struct verdict *verdict, const struct process *process,
                           bool all_ranks_are_done) {
    if (process->role == ROLE_RANK)
        return true;
    if (process->successor || rank_behind(process) || all_ranks_are_done ||
        has_later_attempt(verdict, process))
        return false;
    for (const struct process *above = process->parent; above; above = above->parent)
        if (process_exited_cleanly(above))
            return false;
    return process->role == ROLE_LAUNCHER || !arrlen(verdict->run->ranks);
}

static void examine(struct scene *scene, struct process *process) {
    struct ending ending = ending_of(process);
    struct trouble *trouble = NULL;
    for (size_t i = 0; i < COUNT(examiners) && !trouble && ending.kind != ENDING_CLEAN; i++) {
        uint32_t mark = facts_mark(process->facts);
        trouble = examiners[i](scene, &ending);
        if (!trouble) /* so an examiner that finds nothing must keep no pointer to a fact */
            facts_drop_cache(process->facts, mark);
    }
    if (!trouble)
        return;
    const char *end = ending_phrase(&ending);
    if (end && trouble->ns < ending.ns && !trouble->is_kill && !trouble->untraced)
        trouble_say(trouble, "it then %s", end);
    scene_add(scene, process, trouble);
}

/* Ranks that left without an error, while others needed them. */
static void examine_departures(struct scene *scene) {
    const struct graph *graph = &scene->verdict->graph;
    FOR_EACH_PTR (root, graph->roots) {
        struct process *process = root->kind == ROOT_RANK && !root->explained ? root->rank->process : NULL;
        if (!process || scene_trouble(scene, process) || root->sync_point->kind == WAIT_TEARDOWN)
            continue;
        bool is_proved = root->firm && (root->sync_point->kind != WAIT_WORK ||
                                        root->sync_point->completion == COMPLETION_CANNOT_FINISH);
        if ((is_proved || root->overdue || root->longest->gave_up) &&
            (process_exited_cleanly(process) || graph_outage(graph, process) == OUTAGE_ENDED)) {
            scene_add(scene, process,
                      trouble_of_departure(scene, process, sync_point_text(root->sync_point)));
        }
    }
}

static struct scene open_scene(struct verdict *verdict) {
    struct scene scene = {verdict, {verdict->run}, verdict->graph.hung_at_ns < NEVER};
    bool all_done = arrlen(verdict->run->ranks);
    FOR_EACH (rank, verdict->run->ranks)
        all_done &= rank->process && process_exited_cleanly(rank->process);
    FOR_EACH (process, verdict->run->processes)
        FOR_EACH_FACT (fact, process, KIND_KILL) {
            uint64_t key = signal_key(process, llabs(FACT(kill, fact)->pid));
            struct signal_sent *all = hmget(scene.signals, key);
            arrput(all, ((struct signal_sent){process, fact}));
            hmput(scene.signals, key, all);
        }
    FOR_EACH (process, verdict->run->processes)
        if (speaks_for_job(verdict, process, all_done))
            examine(&scene, process);
    examine_departures(&scene);
    troubles_order(&scene);
    sweep_find_first(&scene);
    return scene;
}

static void close_scene(struct scene *scene) {
    network_free(&scene->network);
    FOR_EACH_ENTRY (entry, scene->signals)
        arrfree(entry->value);
    hmfree(scene->signals);
    hmfree(scene->by_process);
    arrfree(scene->troubles);
}

/* ---- Findings ---- */

static struct process *culprit(const struct trouble *trouble) {
    return trouble->blamed ?: trouble->process;
}

static void add_ranks(struct rank ***ranks, const struct process *process) {
    FOR_EACH (rank, process->ranks)
        arrput(*ranks, rank);
}

static int compare_ranks(const void *a, const void *b) {
    return COMPARE((*(struct rank *const *)a)->index, (*(struct rank *const *)b)->index);
}

static struct rank **without_repeats(struct rank **ranks) {
    struct rank **unique = NULL;
    SORT(ranks, compare_ranks);
    FOR_EACH (rank, ranks)
        if (!unique || arrlast(unique) != rank)
            arrput(unique, rank);
    arrfree(ranks);
    return unique;
}

static struct rank **ranks_of(struct trouble **troubles) {
    struct rank **ranks = NULL;
    FOR_EACH (trouble, troubles)
        if (trouble->untraced)
            arrput(ranks, trouble->untraced);
        else
            add_ranks(&ranks, culprit(trouble));
    return without_repeats(ranks);
}

static char *sentence_for(struct trouble **alike) {
    struct rank **ranks = ranks_of(alike);
    const struct stack *stack = alike[0]->stack;
    FOR_EACH (trouble, alike)
        if (trouble->stack && stack && trouble->stack->user != stack->user)
            stack = NULL;
    char *text =
        format("%s %s", ranks ? ranks_text(ranks) : process_title(culprit(alike[0])), alike[0]->what);
    if (stack && stack->user->is_user)
        append(&text, ", at %s", frame_place(stack->user));
    arrfree(ranks);
    return text;
}

/* Takes out of *troubles those that have the first one's code and, if `same_words`, its text. */
static struct trouble **take_alike(struct trouble ***troubles, bool same_words) {
    struct trouble **alike = NULL, **rest = NULL, *first = (*troubles)[0];
    FOR_EACH (trouble, *troubles)
        if (trouble->code == first->code && (!same_words || equal(trouble->what, first->what)))
            arrput(alike, trouble);
        else
            arrput(rest, trouble);
    arrfree(*troubles);
    *troubles = rest;
    return alike;
}

/* For a network error: the one process that every report involves, else all the ends. */
static struct rank **ends_of(struct trouble **troubles) {
    struct rank **ranks = NULL;
    struct process *shared[] = {troubles[0]->far_end, troubles[0]->process};
    FOR_EACH (trouble, troubles) {
        add_ranks(&ranks, trouble->process);
        if (trouble->far_end)
            add_ranks(&ranks, trouble->far_end);
        for (size_t i = 0; i < COUNT(shared); i++)
            if (shared[i] != trouble->far_end && shared[i] != trouble->process)
                shared[i] = NULL;
    }
    if (!shared[0] != !shared[1] && arrlen(troubles) > 1) {
        arrsetlen(ranks, 0);
        add_ranks(&ranks, shared[0] ?: shared[1]);
    }
    return without_repeats(ranks);
}

static bool had_no_worker(const struct process *process) {
    return process->role == ROLE_LAUNCHER && !process_is_run(process) && !arrlen(process->children) &&
           !process_fact(process, KIND_CHILD_STATUS);
}

/* A person often ends a hung job before the stall time is over. */
static bool hint_at_hang(const struct verdict *verdict, struct finding *finding) {
    const struct root *root = verdict->graph.roots;
    if (!arrlen(root) || root->overdue || root->kind != ROOT_RANK || !root->rank->process ||
        wait_ns(root->longest) < SUSPICIOUS_WAIT)
        return false;
    struct activity_report activity = activity_of(root->rank->process, root->thread);
    finding_say(finding, "by then, others had waited %s for %s (%s%s), which is less than the stall time",
                duration_text(wait_ns(root->longest)), rank_text(root->rank), activity.text,
                at_place(activity.stack));
    return true;
}

static void explain_sweep(const struct verdict *verdict, struct finding *finding, bool by_ray) {
    const char *who =
        "The whole job was ended from outside: by a scheduler (a time limit, a preemption) or a person.";
    const char *fault = "No rank is at fault.";
    if (by_ray) {
        who = "Ray ended the whole job, as it does when the driver leaves.";
        fault = "An actor's exception goes to the driver, and is not recorded.";
    }
    finding->cause = format("%s %s", who, hint_at_hang(verdict, finding) ? "It may have been hung." : fault);
}

static void name_suspects(struct finding *finding, struct trouble **troubles) {
    finding->suspects = troubles[0]->is_remote ? ends_of(troubles) : ranks_of(troubles);
    FOR_EACH (trouble, troubles)
        if (!arrlen(culprit(trouble)->ranks) && !trouble->untraced)
            arrput(finding->processes, culprit(trouble));
    if (had_no_worker(culprit(troubles[0])))
        finding_say(finding, "no worker had started, as far as any record shows");
}

static struct finding *report(struct scene *scene, struct trouble **troubles) {
    const struct trouble *first = troubles[0];
    struct finding *finding = verdict_add(scene->verdict, first->code, first->certainty, NULL);
    finding->is_failure = true;
    finding->at_ns = trouble_onset(first);
    finding->cause = first->cause;
    finding->advice = first->advice;
    bool ended_all = sweep_ended_all(scene, troubles);
    if (arrlen(first->process->ranks) && !first->blamed && first->code != &code_connect_failed && !ended_all)
        finding_say(finding, "%s: pid %d on %s", process_title(first->process), first->process->identity.pid,
                    first->process->identity.host);
    FOR_EACH (line, first->evidence)
        arrput(finding->evidence, line);
    if (ended_all)
        explain_sweep(scene->verdict, finding, first->is_dismissal);
    else
        name_suspects(finding, troubles);
    for (int variant = 0; troubles && variant < MOST_VARIANTS; variant++) {
        struct trouble **alike = take_alike(&troubles, true);
        if (variant)
            finding_say(finding, "%s; nothing shows which came first", sentence_for(alike));
        else
            finding->summary = sentence_for(alike);
        arrfree(alike);
    }
    arrfree(troubles);
    return finding;
}

static void say_consequences(struct scene *scene, struct finding *finding) {
    static const char *const phrases[] = {[BY_PEER] = "failed after losing a connection to a peer",
                                          [BY_FAILURE] = "ended afterwards",
                                          [BY_HANG] = "gave up waiting"};
    for (enum provocation provocation = BY_PEER; provocation <= BY_HANG; provocation++) {
        struct rank **ranks = NULL;
        FOR_EACH (trouble, scene->troubles)
            if (trouble->provocation == provocation &&
                (trouble->is_kill || provocation != BY_FAILURE || trouble->process->end.known))
                add_ranks(&ranks, trouble->process);
        if (ranks)
            finding_say(finding, "as a consequence, %s %s", ranks_text(ranks), phrases[provocation]);
        arrfree(ranks);
    }
}

static void fill_rows(struct scene *scene) {
    struct verdict *verdict = scene->verdict;
    FOR_EACH (trouble, scene->troubles)
        FOR_EACH (rank, trouble->blamed ? NULL : trouble->process->ranks) {
            struct waiting *waiting = &verdict->graph.waiting[rank->index];
            if (!trouble->provocation && !trouble->is_kill && trouble->code != &code_connect_failed)
                *waiting = (struct waiting){0};
            if (!waiting->wait)
                verdict->rows[rank->index] = (struct row){trouble->what, trouble->stack};
        }
}

/* Only a rank that is plainly busy or asleep, with no error of its own, is a second cause. */
static bool is_independent(struct scene *scene, const struct root *root) {
    const struct process *process = root->kind == ROOT_RANK ? root->rank->process : NULL;
    if (!process || !root->firm || root->left || process->end.known || process->gave_up_ns != NEVER ||
        scene_trouble(scene, process))
        return false;
    enum doing doing = activity_of(process, root->thread).doing;
    return doing == DOING_SLEEP || doing == DOING_COMPUTE || doing == DOING_WRITE ||
           doing == DOING_DATA_LOADER;
}

/* An earlier rule's finding is the cause of what came after it, and the consequence of what came before. */
static bool survives_earlier_findings(struct verdict *verdict, const struct trouble *trouble) {
    FOR_EACH (finding, verdict->findings)
        if (finding->severity == SEVERITY_ERROR && !finding->withdrawn &&
            finding->order < verdict->rule_order &&
            (finding->is_failure || finding->at_ns <= trouble_onset(trouble)))
            return false;
    FOR_EACH (finding, verdict->findings)
        finding->withdrawn |= finding->severity == SEVERITY_ERROR && finding->order < verdict->rule_order;
    return true;
}

static int compare_troubles(const void *a, const void *b) {
    const struct trouble *first = *(struct trouble *const *)a, *second = *(struct trouble *const *)b;
    return COMPARE(first->process->role != ROLE_RANK, second->process->role != ROLE_RANK) ?: COMPARE(second->is_local, first->is_local) ?:
           COMPARE(trouble_onset(first), trouble_onset(second));
}

static void report_all(struct scene *scene, struct trouble **causes) {
    struct finding *first = NULL;
    SORT(causes, compare_troubles);
    while (causes) {
        struct finding *finding = report(scene, take_alike(&causes, false));
        first = first ?: finding;
    }
    if (!first)
        return;
    say_consequences(scene, first);
    fill_rows(scene);
    FOR_EACH_PTR (root, scene->verdict->graph.roots)
        if (!root->explained && !is_independent(scene, root))
            finding_explains(first, root);
}

static void report_causes(struct verdict *verdict) {
    struct scene scene = open_scene(verdict);
    struct trouble **causes = NULL;
    FOR_EACH (trouble, scene.troubles)
        if (!trouble->provocation && survives_earlier_findings(verdict, trouble))
            arrput(causes, trouble);
    report_all(&scene, causes);
    close_scene(&scene);
}

/* A failure must not pass for health merely because what provoked it cannot be found. */
static void report_unexplained(struct verdict *verdict) {
    if (verdict_has_error(verdict))
        return;
    struct scene scene = open_scene(verdict);
    struct trouble **causes = NULL;
    for (int kills = 0; kills < 2 && !causes; kills++)
        FOR_EACH (trouble, scene.troubles)
            if (trouble->is_kill == kills && (trouble->provocation != BY_FAILURE || kills))
                arrput(causes, trouble);
    FOR_EACH (trouble, causes) {
        if (trouble->provoker)
            trouble_say(trouble, "before that, %s had closed its connection",
                        process_title(trouble->provoker));
        trouble->provocation = UNPROVOKED;
        trouble->certainty = trouble->code == &code_connect_failed ? LIKELY : POSSIBLE;
    }
    report_all(&scene, causes);
    close_scene(&scene);
}

static const struct rule causes = {ORDER_FAILURE, report_causes};
static const struct rule unexplained = {ORDER_LEFTOVERS - 1, report_unexplained};
REGISTER(rules, causes);
REGISTER(rules, unexplained);
