/* The report as one HTML page. It has no script and loads nothing, and its size hardly grows with the number
 * of ranks, since ranks that agree are drawn once. */
#pragma once

#include "decoder/diagnosis/verdict.h"

void report_page(FILE *out, const struct verdict *verdict);
