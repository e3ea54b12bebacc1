/* Links parents and children, and learns from others' records and from /proc how each process ended. */
#pragma once

#include "decoder/job/environment.h"
#include "decoder/job/model.h"

void process_tree_link(struct model *model, const struct environment *environment);

/* Names the process that has this pid where `neighbour` runs. */
uint64_t pid_key(const struct process *neighbour, int64_t pid);
