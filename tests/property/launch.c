/* The parents of a job's ranks, and the variables that they hand down. */
#include "tests/property/job.h"

#include <sys/wait.h>

#define FORK_TIME (20 * MILLISECOND)

static void set_variable(struct actor *actor, const char *name, const char *value) {
    arrput(actor->variables, name);
    arrput(actor->variables, value);
}

static void set_number(struct actor *actor, const char *name, int value) {
    set_variable(actor, name, format("%d", value));
}

static void adopt(struct actor *parent, struct actor *child) {
    FOR_EACH (text, parent->variables)
        arrput(child->variables, text);
    child->parent = parent;
    for (struct actor *below = child; below->parent; below = below->parent)
        below->parent->started_ns = min64(below->parent->started_ns, below->started_ns - FORK_TIME);
}

static struct actor *add_parent(struct job *job, enum part part, int host) {
    const char *program = part == PART_RUN ? "ranktrace run" : "/usr/bin/bash";
    return job_add_actor(
        job, (struct actor){
                 .part = part, .program = program, .host = host, .number = UNKNOWN, .started_ns = ENDLESS});
}

static struct actor *start_shell(struct job *job, struct actor *run) {
    struct actor *shell = add_parent(job, PART_SHELL, run->host);
    set_variable(run, "RANKTRACE_RUN", format("%016x", run->pid));
    adopt(run, shell);
    return shell;
}

static void launch_by_script(struct job *job, struct actor *rank, struct actor **script) {
    *script = *script ?: start_shell(job, add_parent(job, PART_RUN, rank->host));
    adopt(*script, rank);
    set_number(rank, "RANK", rank->number);
    set_number(rank, "WORLD_SIZE", rank->size);
    set_variable(rank, "MASTER_ADDR", "node0");
    set_number(rank, "MASTER_PORT", 29500 + rank->world);
}

/* A spare process runs in the task of the one that it replaces. */
static void launch_as_task(struct job *job, struct actor *rank, struct actor **task) {
    if (!*task) {
        struct actor *run = add_parent(job, PART_RUN, rank->host);
        set_number(run, "SLURM_JOB_ID", 7);
        set_number(run, "SLURM_STEP_ID", rank->world);
        set_number(run, "SLURM_PROCID", rank->number);
        set_number(run, "SLURM_NTASKS", rank->size);
        *task = start_shell(job, run);
        (*task)->number = rank->number;
    }
    adopt(*task, rank);
}

void launch_ranks(struct job *job) {
    struct actor *scripts[MAX_HOSTS + 1] = {0}, *tasks[2][MAX_RANKS + 1] = {0};
    for (ptrdiff_t i = 0, count = arrlen(job->actors); i < count; i++) {
        struct actor *rank = job->actors[i];
        RECORD(rank, rank->started_ns + SECOND / 2, KIND_SET_DEVICE, gpu, rank->device);
        if (job->program->launch == LAUNCH_SCRIPT)
            launch_by_script(job, rank, &scripts[rank->host]);
        else if (job->program->launch == LAUNCH_TASKS)
            launch_as_task(job, rank, &tasks[rank->world][rank->number]);
    }
}

/* A script goes on after a helper's failure, and after one that the job has got past. */
static void wait_for_children(const struct job *job, struct actor *parent) {
    int64_t last_ns = 0;
    int status = 0;
    bool has_rank = false;
    FOR_EACH (child, job->actors) {
        if (child->parent != parent || child->is_orphan)
            continue;
        last_ns = max64(last_ns, child->ended_ns);
        if (child->part != PART_HELPER && !(child->part == PART_VICTIM && has_rank))
            status = child->status;
        has_rank |= child->part == PART_RANK;
        if (child->ended_ns >= parent->ended_ns)
            continue;
        struct record *record = RECORD(parent, child->ended_ns + 1000, KIND_CHILD_STATUS, child, child->pid,
                                       child->status, .rank = UNKNOWN);
        record->thread +=
            parent->part == PART_RANK || parent->part == PART_VICTIM; /* its main one may be in a call */
    }
    if ((parent->part == PART_SHELL || parent->part == PART_RUN) && last_ns < ENDLESS)
        actor_exit(parent, last_ns + MILLISECOND, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + status);
}

/* `run` looks twice a second, and so misses the brief ones. */
static void show_to_run(const struct actor *actor) {
    struct actor *run = actor->parent;
    while (run && run->parent)
        run = run->parent;
    int64_t ns = actor->started_ns + SECOND / 2;
    if (run && run->part == PART_RUN && actor->number != UNKNOWN && ns < actor->ended_ns &&
        ns < actor->parent->ended_ns)
        actor_record(run, ns, KIND_DESCENDANT,
                     FIELDS_OF(child, actor->pid, 0, actor->parent->pid, 'S', actor->number),
                     TEXTS_OF(base_name(actor->program)));
}

void launch_wait_for_all(struct job *job) {
    for (enum part part = PART_RANK; part <= PART_RUN; part++)
        FOR_EACH (actor, job->actors)
            if (actor->part == part)
                wait_for_children(job, actor);
    FOR_EACH (actor, job->actors) {
        show_to_run(actor);
        if (actor->host == LOST_HOST)
            actor->cut_ns = job->ranks[job->program->culprit]->cut_ns;
    }
}
