/* The only place that sets certainty. */
#pragma once

#include "decoder/diagnosis/coverage.h"

/* Adds the doubts that gaps in the evidence cast on the finding. The gravest of all its doubts decides. */
void qualify(struct finding *finding, const struct analysis *analysis, const struct coverage *coverage);

/* Adds the doubts to the finding's details, and evidence on the suspects' damaged files. */
void describe_doubts(struct finding *finding, const struct coverage *coverage);
