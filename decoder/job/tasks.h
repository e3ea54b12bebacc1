/* Tasks: what a launcher starts for one rank. All of a task's processes inherit that rank's variables. */
#pragma once

#include "decoder/job/environment.h"
#include "decoder/job/model.h"

struct tasks {
    const struct environment *environment;
    struct table descendants, statuses; /* facts of launchers, by pid_key */
};

/* How a task stood when the records end. */
struct task_state {
    enum {
        TASK_UNKNOWN,
        TASK_MAY_LIVE, /* a script above the process runs on, and may be the task
                        */
        TASK_LIVES,
        TASK_ENDED
    } life;
    int status;     /* of one that has ended, as from wait() */
    int leader_pid; /* the process that the launcher started for it, or 0 if that is unknown */
};

/* Sets each process's task. `has_joined` says whether a process has begun to join a job. */
struct tasks tasks_find(const struct model *model, const struct environment *environment,
                        bool (*has_joined)(const struct process *process));

/* Of the task of a process that has not joined. */
struct task_state task_state_of(const struct tasks *tasks, const struct process *process);
