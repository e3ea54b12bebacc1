/* What the rules about stalls share. A stall is a meeting that every member has come to, and that does not
 * end. */
#pragma once

#include "decoder/analysis/hosts/run_hosts.h"
#include "decoder/rules/verdict.h"

/* ---- markers.c ---- */

/* Where a member's GPU has stood for long, by its markers. */
struct standing {
    enum {
        STANDING_UNKNOWN,
        STANDING_IDLE,   /* it has done all that was enqueued */
        STANDING_BEFORE, /* it has not reached `op` */
        STANDING_INSIDE, /* it has reached `op`, and is not done with it */
    } place;
    const struct op *op;
    bool is_vague; /* INSIDE a graph, or in a launch whose end is not marked: it may be in another kernel */
    bool finished_any;
};

struct standing member_standing(const struct member *member);

/* Narrows what the members wait in to what their markers show. Returns the earliest operation that a GPU
 * is inside, or NULL. */
const struct op *markers_narrow(struct verdict *verdict, const struct comm *comm);

/* ---- gpu.c ---- */

/* Adds a `gpu-stall` if the markers show one. */
bool gpu_stall_report(struct verdict *verdict, struct root *root);

/* ---- links.c ---- */

/* A TCP connection between two members on which the sender has long had no answer. */
struct stuck_link {
    const struct member *from, *to;
    const struct fact *socket;
};

struct stuck_link *stuck_links(const struct comm *comm); /* an array */
void links_say(struct finding *finding, const struct stuck_link *links);

/* Names the links' ends as the suspects; or, if all the links meet in one host, its ends alone. */
void links_blame(struct finding *finding, const struct stuck_link *links, const char *sync_point);

/* ---- advice.c ---- */

/* Says what this and other communicators have shown to work, and advises the cheapest tests of the rest. */
void advise_on_first_use(struct finding *finding, const struct comm *comm,
                         const struct connection *connections);
void advise_on_later_use(struct finding *finding, const struct comm *comm,
                         const struct connection *connections);
void advise_on_interfaces(struct finding *finding, const struct comm *comm);

bool comm_has_finished_any(const struct comm *comm);
bool comm_spans_hosts(const struct comm *comm);
