/* A run as a timeline in the Trace Event Format (JSON), which Perfetto opens. */
#pragma once

#include "decoder/diagnosis/verdict.h"

void report_perfetto(FILE *out, const struct verdict *verdict);
