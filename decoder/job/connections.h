/* Joins the members of communicators that have no unique id by the connections between them.
 *
 * Such a communicator's key repeats in every job, so as a rule it joins members only within a world. That is
 * not enough for one that reaches into another launch, or takes in a process that was started later. */
#pragma once

#include "decoder/job/model.h"

/* Adds to the array `comms`. A member that no connection places is left without a communicator. */
void comms_join_by_connections(const struct model *model, struct comm ***comms);
