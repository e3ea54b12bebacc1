/* Words for the time in which ranks did not run, or were not seen. */
#pragma once

#include "decoder/rules/finding.h"

/* Says how much of a finding's time the job, or a suspect, was suspended for. */
void describe_suspensions(const struct finding *finding, struct description *out);

/* If all ranks are stopped now, their rows say that, and single none out. */
void show_suspended_job(const struct run *run, struct row *rows);

/* For the coverage: whose records end early. NULL if nobody's do. */
const char *early_ends_text(const struct analysis *analysis);
