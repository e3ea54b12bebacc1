/* Reads the answer of NCCL's RAS service, which counts the collectives that each rank has launched. */
#pragma once

#include "decoder/import/attach/target.h"

struct ras_member {
    struct ras_member_fields fields;
    const char *host, *operation; /* the kind of collective that it is furthest behind in, or "" */
    uint64_t progress;            /* changes when any of its counts does */
    bool is_whole;                /* the answer lists every member, with all its counts */
    struct target *owner;         /* NULL until ras_find_owners, and for a process that is no target */
};

/* From JSON or text. Returns an array; before NCCL 2.28.7, only of the members that stand out. */
struct ras_member *ras_parse(char *answer);
