/* NCCL's RAS service, which counts the collectives that each member of each communicator has launched. */
#pragma once

#include "decoder/import/attach/target.h"

struct ras_member {
    struct ras_member_fields fields;
    const char *host, *operation; /* the kind of collective that it is furthest behind in, or "" */
    uint64_t progress;            /* changes when any of its counts does */
    bool is_whole;                /* the answer lists every member, with all its counts */
};

struct ras_answer {
    int error, port;
    struct target *author;      /* the target that answered, for its own job */
    struct ras_member *members; /* array. Before NCCL 2.28.7, only those that stand out. */
};

/* Asks only if a target listens on the port, and only once a target has taken the connection. */
struct ras_answer ras_ask(struct target **targets);

/* An answer in JSON or in text. */
struct ras_member *ras_parse(char *answer);
