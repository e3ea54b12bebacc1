/* The verdict in under 100 lines of Markdown, for a bug report. */
#pragma once

#include "decoder/diagnosis/verdict.h"

void report_markdown(FILE *out, const struct verdict *verdict);
