/* Diagnoses in this host's environment: its clocks now, its /proc and its binaries. */
#pragma once

#include "decoder/diagnosis/diagnose.h"

struct diagnosis *diagnose_here(struct inputs inputs);
