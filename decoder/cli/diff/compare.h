/* Compares results and transports, and then the hosts in the light of those. */
#pragma once

#include "decoder/cli/diff/comparison.h"

/* Fills in the changes. */
void compare_subjects(struct comparison *comparison);
