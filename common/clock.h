/* Time. Records are stamped in ticks, which are cheap, and converted when they are packed. */
#pragma once

#include "common/format.h"

#include <time.h>

#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

#define HEARTBEAT_PERIOD (900 * MILLISECOND) /* at most; a short stall time shortens it */

static inline int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* How long an answer that has stayed the same for `age_ns` goes before it is recorded again. */
static inline int64_t poll_interval_ns(int64_t age_ns) {
    return age_ns / 8 > 250 * MILLISECOND ? age_ns / 8 : 250 * MILLISECOND;
}

/* The line through two instants. */
struct tick_scale {
    struct instant origin;
    double ns_per_tick;
};

static inline struct tick_scale tick_scale(struct instant earlier, struct instant later) {
    double ticks = (double)(int64_t)(later.tick - earlier.tick);
    double ns = (double)later.monotonic_ns - (double)earlier.monotonic_ns;
    return (struct tick_scale){.origin = later, .ns_per_tick = ticks > 0 && ns > 0 ? ns / ticks : 1};
}

static inline int64_t tick_to_ns(const struct tick_scale *scale, uint64_t tick) {
    double ns = (double)(int64_t)(tick - scale->origin.tick) * scale->ns_per_tick;
    return ns > -1e18 && ns < 1e18 ? (int64_t)((uint64_t)scale->origin.monotonic_ns + (uint64_t)(int64_t)ns)
                                   : 0;
}
