/* Children that do what may hang or crash: everything that touches the GPU driver. */
#pragma once

#include "common/clock.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct child {
    pid_t pid; /* 0 if it could not be started */
    int output;
    char *text; /* its stdout and stderr so far; never NULL */
};

/* The child exits when `work` returns, and dies with its parent. */
struct child child_start(void (*work)(const void *context), const void *context);

/* Collects output until each child has printed `wanted`, one has ended without, or the time is up.
 * Returns whether all printed it. `count` is 1 or 2. */
bool children_await(struct child *children, size_t count, const char *wanted, int64_t timeout_ns);

bool child_has_ended(const struct child *child);

/* Kills it. One that is stuck in the driver is left to the kernel. */
void child_end(struct child *child);

/* The rest of the last line that holds `label`, or NULL. */
const char *child_said(const struct child *child, const char *label);

/* For use in a child: these print "failed: CAUSE" and exit if they fail. */
void *child_load(const char *library);
void *child_symbol(void *library, const char *name);
void child_check(int result, const char *call);

/* CHILD_CALL(driver, cuInit, (unsigned), 0) */
#define CHILD_CALL(library, name, parameters, ...) \
    child_check(((int(*) parameters)child_symbol(library, #name))(__VA_ARGS__), #name)

/* Loading the driver and making a context can take this long on a large host. */
#define START_TIMEOUT_NS (120 * SECOND)
