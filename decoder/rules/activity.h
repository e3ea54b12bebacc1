/* What a rank is doing when it waits for no other: from its snapshots, its end, or the lack of a trace. */
#pragma once

#include "decoder/rules/verdict.h"

struct activity_report {
    enum doing {
        DOING_UNSEEN, /* there is no snapshot */
        DOING_OTHER_OPERATIONS,
        DOING_COMPUTE,
        DOING_WRITE,
        DOING_READ,
        DOING_SLEEP,
        DOING_LOCK,
        DOING_INPUT, /* waits for a socket, a pipe or a terminal */
        DOING_DATA_LOADER,
        DOING_CHILD,
        DOING_SYSTEM_CALL,
        DOING_FOREIGN, /* inside a library that has waits of its own, such as MPI */
    } doing;
    const char *text;    /* "asleep", "computing" */
    const char *detail;  /* what was measured, or NULL */
    const char *library; /* for DOING_FOREIGN */
    const struct stack *stack;
};

struct activity_report activity_of(const struct process *process, int32_t thread);

/* Lines about children that died or are stopped. */
const char **children_trouble(const struct process *process);

struct row rank_row(const struct graph *graph, const struct rank *rank);
