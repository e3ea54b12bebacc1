/* The verdict for scripts. Keys are only ever added. */
#pragma once

#include "decoder/base/json.h"
#include "decoder/diagnosis/verdict.h"

/* `all` is as for report_text(). */
json_t *report_json(const struct verdict *verdict, const struct verdict **all);

/* The same, with no elements in `processes` and `ranks`. */
json_t *report_json_outline(const struct verdict *verdict, const struct verdict **all);

/* Prints what report_json() gives, one rank at a time, since all ranks as values take much memory. */
void report_print_json(FILE *out, const struct verdict *verdict, const struct verdict **all);
