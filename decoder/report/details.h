/* What a report adds on request: a row for each process, and whole stacks. */
#pragma once

#include "decoder/diagnosis/verdict.h"

void report_processes(FILE *out, const struct verdict *verdict);

/* Each stack once, with the ranks that share it. */
void report_stacks(FILE *out, const struct verdict *verdict);

const char *role_name(enum role role);
