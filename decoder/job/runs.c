/* Sorts worlds, launchers and helpers into runs. */
#include "decoder/job/link.h"

#include "decoder/job/launchers.h"

static void include(struct run *run, struct process *process) {
    if (process->run != run)
        arrput(run->processes, process);
    process->run = run;
}

static const struct process *eldest(const struct process *process) {
    while (process->parent)
        process = process->parent;
    return process;
}

static struct run *begin_run(struct model *model, const struct process *first, int64_t started_ns) {
    struct run *run = NEW(struct run, .id = format("%08x", (unsigned)first->identity.id),
                          .started_ns = started_ns, .ended_ns = started_ns);
    arrput(model->runs, run);
    return run;
}

/* Worlds that one launcher runs side by side are one run. One after the other, they are attempts. */
static void add_world(struct model *model, struct world *world) {
    struct run *run = eldest(world->processes[0])->run;
    if (!run || run->ended_ns < world->started_ns)
        run = begin_run(model, world->processes[0], world->started_ns);
    arrput(run->worlds, world);
    run->ended_ns = max64(run->ended_ns, world->ended_ns);
    FOR_EACH (rank, world->ranks) {
        rank->index = arrlenu(run->ranks);
        arrput(run->ranks, rank);
    }
    FOR_EACH (process, world->processes)
        for (struct process *above = process; above; above = above->parent)
            include(run, above);
}

/* A process that starts a job may be a rank of another, before or after. It belongs to its own run only. */
static void drop_foreign_ranks(struct run *run) {
    size_t kept = 0;
    FOR_EACH (process, run->processes) {
        const struct rank *rank = arrlen(process->ranks) ? process->ranks[0] : NULL;
        if (!rank || (rank->index < arrlenu(run->ranks) && run->ranks[rank->index] == rank))
            run->processes[kept++] = process;
    }
    arrsetlen(run->processes, kept);
}

static bool holds(const struct run *run, const struct process *wanted) {
    FOR_EACH (process, run->processes)
        if (process == wanted)
            return true;
    return false;
}

/* The parent's run; if the parent is in several, the one that was under way. */
static struct run *run_of_parent(struct model *model, const struct process *process) {
    struct run *latest = NULL;
    for (const struct process *above = process->parent; above && !latest; above = above->parent)
        latest = above->run;
    int64_t started = shared_time(process, process->started_ns);
    for (ptrdiff_t i = arrlen(model->runs); latest && latest->started_ns > started && i--;)
        if (model->runs[i]->started_ns <= started && holds(model->runs[i], process->parent))
            return model->runs[i];
    return latest;
}

static bool has_part_in_jobs(const struct process *process) {
    bool found = process_is_run(process) || process->used_gpu || process_fact(process, KIND_STORE_OPEN) ||
                 process_fact(process, KIND_FATAL_SIGNAL);
    FOR_EACH (child, process->children)
        found = found || has_part_in_jobs(child);
    return found;
}

static bool lacks_ranks(const struct run *run) {
    FOR_EACH (rank, run->ranks)
        if (!rank->process)
            return true;
    return !run->ranks;
}

/* A launcher whose workers left no trace belongs with a run of that time which lacks some. */
static struct run *run_of_orphan(struct model *model, const struct process *process) {
    int64_t started = shared_time(process, process->started_ns);
    int64_t ended = shared_time(process, process->last_seen_ns);
    int64_t early_slack = process_claim(process).rank == UNKNOWN ? 0 : LAUNCH_SPREAD;
    bool matters = has_part_in_jobs(process);
    for (ptrdiff_t i = arrlen(model->runs); i--;) {
        struct run *run = model->runs[i];
        /* Tasks that fail at once need not overlap in time. */
        int64_t slack = share_a_launch(process, run->processes[0]) ? LAUNCH_SPREAD : 0;
        if (started <= run->ended_ns + slack && ended >= run->started_ns - early_slack &&
            (!matters || lacks_ranks(run)))
            return run;
    }
    return matters || !model->runs ? begin_run(model, process, started) : arrlast(model->runs);
}

static void add_other(struct model *model, struct process *process) {
    if (process->run)
        return;
    if (process->parent)
        add_other(model, process->parent);
    struct run *run = run_of_parent(model, process) ?: run_of_orphan(model, process);
    include(run, process);
    if (!run->worlds)
        run->ended_ns = max64(run->ended_ns, shared_time(process, process->last_seen_ns));
    if (!run->worlds && process_fact(process, KIND_STORE_OPEN) && process_claim(process).rank == UNKNOWN)
        process->role = ROLE_LAUNCHER;
}

static void note_untraced(const struct world *world, int64_t number, struct process *launcher, int64_t pid) {
    struct rank *rank = world_rank(world, number);
    if (!rank || rank->process)
        return;
    rank->launcher = launcher;
    rank->pid = (int)pid;
}

/* `ranktrace run` notes its descendants' ranks and its own, so a rank without a trace may be known. */
static void find_untraced_ranks(const struct run *run) {
    if (arrlen(run->worlds) != 1)
        return;
    const struct world *world = run->worlds[0];
    FOR_EACH (process, run->processes) {
        FOR_EACH_FACT (fact, process, KIND_DESCENDANT)
            note_untraced(world, FACT(child, fact)->rank, process, FACT(child, fact)->pid);
        if (process_is_run(process) && !arrlen(process->children) &&
            process_claim(process).size == world->size)
            note_untraced(world, process_claim(process).rank, process,
                          FACT(process, process_fact(process, KIND_PROCESS))->command_pid);
    }
}

static int compare_worlds(const void *a, const void *b) {
    return COMPARE((*(struct world *const *)a)->started_ns, (*(struct world *const *)b)->started_ns);
}

static int compare_runs(const void *a, const void *b) {
    return COMPARE((*(struct run *const *)a)->started_ns, (*(struct run *const *)b)->started_ns);
}

void runs_find(struct model *model, struct world **worlds) {
    SORT(worlds, compare_worlds);
    FOR_EACH (world, worlds)
        add_world(model, world);
    FOR_EACH (run, model->runs)
        drop_foreign_ranks(run);
    FOR_EACH (process, model->processes)
        add_other(model, process);
    FOR_EACH (run, model->runs)
        find_untraced_ranks(run);
    SORT(model->runs, compare_runs);
}
