#pragma once

#include "decoder/report/report.h"

/* Under 100 lines, for a bug report. */
void report_markdown(FILE *out, const struct verdict *verdict);
