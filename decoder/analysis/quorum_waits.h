/* Waits for a quorum, which only the stack of a blocked main thread shows. */
#pragma once

#include "decoder/job/model.h"
#include "decoder/platform/quorums.h"

/* Adds a WAIT_UNSEEN if the process is blocked in such a call, or timed out in one. */
void quorum_waits_find(struct process *process);

const struct quorum_call *quorum_call_of(const struct wait *wait); /* or NULL */
