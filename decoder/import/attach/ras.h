/* Asks NCCL's RAS service, and records what it says. */
#pragma once

#include "decoder/import/attach/ras_parse.h"

struct ras_answer {
    int error, port;
    struct target *author;      /* the target that answered, for its own job */
    struct ras_member *members; /* array */
};

/* Asks only if a target listens on the port, and only once a target has taken the connection. */
struct ras_answer ras_ask(struct target **targets);

/* Ties members to targets, and marks those as communicating. The second needs that, and the roles. */
void ras_find_owners(struct target **targets, struct ras_answer *answer);
void ras_record(struct target **targets, const struct ras_answer *first, struct ras_answer *second);
