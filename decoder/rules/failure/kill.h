/* Processes that were killed from outside, or seem to have been. */
#pragma once

#include "decoder/rules/failure/failure.h"

examiner examine_kill;

/* Why a process's end counts as too early. With neither a sync point nor a peer: the others were killed. */
struct departure {
    const struct sync_point *owed; /* others wait for it there */
    const struct process *peer;    /* that lost its connection to it */
    bool is_amid_kills;            /* rather than before them */
};

char *departure_text(const struct departure *departure); /* "before AllReduce #3 on default_pg" */

/* Of a process that left no exit and no crash on record. */
struct failure *failure_of_vanishing(const struct failure_set *set, struct process *process,
                                     struct departure departure);
