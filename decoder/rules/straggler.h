#pragma once

#include "decoder/analysis/arrivals.h"
#include "decoder/rules/verdict.h"

/* Adds a warning for each place at which some ranks regularly lose time, the costliest first. */
void stragglers_find(struct verdict *verdict, const struct arrivals *arrivals);
