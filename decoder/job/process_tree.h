/* Links parents and children, and learns from others' records and from /proc how each process ended. */
#pragma once

#include "decoder/job/environment.h"
#include "decoder/job/model.h"

void process_tree_link(struct model *model, const struct environment *environment);
