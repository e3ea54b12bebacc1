/* Keeps up with the traces of a job that runs, reading each block once. */
#pragma once

#include "decoder/base/parallel.h"
#include "decoder/job/environment.h"
#include "decoder/job/model.h"

struct followed {
    uint64_t key; /* its identity's id */
    struct process_files *source;
    struct replay *replay;
    struct reading reading;
    uint64_t file_bytes; /* of all its files, before the last reading */
};

/* All zeros at first. It holds all that it has read, and only closing its arena frees that. */
struct follower {
    struct followed *processes; /* a map */
    struct model model;
    struct intern_pools pools[MAX_WORKERS];
    _Atomic bool lost_track; /* blocks were missed, as after a rotation: better to start anew */
};

/* Reads what is new in the files. The catalog must outlive the follower. */
void follower_read(struct follower *follower, const struct catalog *catalog);

/* Builds the model. That uses the follower up, so call it after fork(). Without `with_rings`, a process whose
 * heartbeat still runs is read only as far as its files go. */
struct model *follower_model(struct follower *follower, bool with_rings,
                             const struct environment *environment);
