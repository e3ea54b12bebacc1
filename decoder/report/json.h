/* The verdict for scripts. Keys are only ever added. */
#pragma once

#include "decoder/diagnosis/verdict.h"

/* `all` is as for report_text(). The outline has no elements in `processes` and `ranks`. */
json_t *report_json_outline(const struct verdict *verdict, const struct verdict **all);

/* Prints it with them, one at a time, since all ranks as values would take much memory. */
void report_print_json(FILE *out, const struct verdict *verdict, const struct verdict **all);
