#pragma once

#include "decoder/report/report.h"

/* The run as a timeline in the Trace Event Format (JSON), which Perfetto opens. */
void report_perfetto(FILE *out, const struct verdict *verdict);
