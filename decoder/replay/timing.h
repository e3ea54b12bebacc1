/* Where a process's time goes: into its own work, or into waiting for operations. All from its own clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct op_timing {
    int64_t finished_ns;   /* when the host learnt that it had finished, which may be long after; or 0 */
    int64_t own_ns;        /* the process's own time so far: all but its blocking waits for other ranks */
    uint32_t waited_us;    /* in blocking calls that covered no later operation */
    uint16_t after_site;   /* of the traced call before it */
    uint8_t stream;        /* an index into `streams`; 0 for a back end without a GPU */
    bool is_timed : 1;     /* false if only a checkpoint told of it */
    bool end_is_exact : 1; /* a blocking call returned with it, so `finished_ns` is about when it ended */
    bool is_folded : 1;    /* and so not timed; its `issued_ns` is an estimate */
};

/* The own time from one traced call to the next, or within one call if the sites are the same. */
struct interval {
    struct interval_ends {
        uint16_t from_site, to_site;
    } key;
    int64_t count, ns;
};

struct process_timing {
    struct interval *intervals;
    int64_t *streams; /* the handles that operations were issued on */

    /* While records are replayed. */
    int64_t mark_ns, own_ns, interval_ns;
    uint16_t site;
    bool is_blocked;
};
