/* The TCP connections of a stalled communicator that carry nothing, from its members' last snapshots. */
#pragma once

#include "decoder/analysis/graph/graph.h"

struct stuck_link {
    const struct member *from, *to;
    const struct fact *socket;
    int64_t retransmissions; /* that went unanswered */
};

struct stuck_link *stuck_links(const struct comm *comm); /* an array */

/* Whether sockets carry what the members wait for, so that a stuck link explains the wait. */
bool uses_sockets(const struct sync_point *point);
