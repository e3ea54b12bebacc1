/* The words for what befell a rank's helpers. */
#pragma once

#include "decoder/analysis/helper_ends.h"
#include "decoder/rules/finding.h"

char *helper_end_text(const struct helper_end *end); /* "its child 812 exited with status 22; it ran curl" */

/* Adds evidence on the helpers that it may be waiting for, and that have failed or are stopped. */
void describe_helpers(struct description *out, struct process *process);
