/* Calls in which the ranks of a fault-tolerant job wait for each other through a service that is not traced.
 */
#pragma once

#include <stdbool.h>

struct quorum_call {
    const char *file, *function; /* that the main thread is blocked in */
    const char *request;         /* the function, in the same file, that asks the service, on any thread */
    const char *what;            /* that a rank has "not reached" */
    const char *service;
    bool spans_worlds; /* else it needs only the caller's world */
};

/* NULL unless the frame is of such a call. */
const struct quorum_call *quorum_call_at(const char *file, const char *function);
