/* What full tables have dropped of a process's evidence. */
#pragma once

#include "common/overflow.h"
#include "decoder/replay/process.h"

/* What the loss means for a verdict, the gravest first. */
enum overflow_cost {
    COSTS_WORK,    /* operations or waits are missing, so a wait for the GPU may be for any of them */
    COSTS_PROOF,   /* a call that seems not to have been made may have been */
    COSTS_DETAIL,  /* the same rank is named, with less to say */
    COSTS_HISTORY, /* the first and the latest are kept. Large and long jobs all get there. */
};

struct overflow_info {
    const char *name;
    enum overflow_cost cost;
    const char *dropped, *counted; /* "`dropped`: N dropped, past the limit of M `counted`" */
};

extern const struct overflow_info overflow_infos[OVERFLOW_LIMIT];

/* The fields of an `overflow` fact, or NULL if what it counts was read after all. */
const struct overflow_fields *overflow_in(const struct process *process, const struct fact *fact);

/* Whether it has an overflow of that cost, or of a graver one. */
bool process_overflowed(const struct process *process, enum overflow_cost cost);
