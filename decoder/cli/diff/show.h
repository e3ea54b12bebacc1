/* Shows a comparison, as a table or as JSON. */
#pragma once

#include "decoder/cli/diff/comparison.h"

void comparison_print(FILE *out, const struct comparison *comparison, bool all);
void comparison_print_json(FILE *out, const struct comparison *comparison);
