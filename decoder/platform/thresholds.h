/* Every span of time that a decision depends on. The stall time is the user's, and is not among them. */
#pragma once

#include "common/clock.h"

/* ---- Clocks ---- */

#define CLOCK_ALIGNMENT SECOND /* members end a communicator's creation within this of each other */
#define CLOCK_SLACK (2 * CLOCK_ALIGNMENT) /* so two hosts' shared times may differ by this */
#define WALL_CLOCK_SLACK (60 * SECOND)    /* between hosts that made no communicator together */
#define SAME_CLOCK (2 * SECOND)           /* on one kernel, a larger difference means a time namespace */
#define LARGEST_OFFSET (3600 * SECOND)    /* two ends of a collective further apart are no sample of skew */
#define SHORTEST_FOR_DRIFT (5 * SECOND)   /* of samples, to fit a drift to them */

/* ---- Heartbeats ---- */

#define HEARTBEAT_GAP (HEARTBEAT_PERIOD + SECOND / 10)    /* with the time to write one */
#define HEARTBEAT_LATE (2 * HEARTBEAT_GAP)                /* one was missed */
#define SILENCE (HEARTBEAT_GAP * 3 / 2 + CLOCK_ALIGNMENT) /* so far behind its peers, it has stopped */

#define HEARTBEAT_FRESH (15 * SECOND)  /* allows for a network filesystem, and for unequal wall clocks */
#define LONGEST_READING (600 * SECOND) /* so a heartbeat may be this much later than the environment */

/* ---- Waits ---- */

#define SHORTEST_WAIT SECOND          /* a call that fails or is aborted sooner did not wait for anyone */
#define SHORTEST_TIMEOUT (5 * SECOND) /* a SIGABRT after a shorter wait is not a watchdog's */
#define FAILURE_DELAY (5 * SECOND)    /* from a wait's timeout to the exception or exit that it brings */
#define POLL_SLACK SECOND             /* by which a poll's next record may be late */
#define RETRY_GAP SECOND              /* a wait for the store that is repeated within this goes on */
#define LEAST_LOSS (5 * MILLISECOND)  /* a shorter lateness is within a scheduler's time slice */

/* A process that finishes operations issued so long after a wait began is not held up by that wait. */
static inline int64_t background_after_ns(int64_t stall_ns) {
    return stall_ns / 2;
}

/* ---- Launches ---- */

#define LAUNCH_SPREAD (60 * SECOND) /* between the starts of the tasks of one launch */
