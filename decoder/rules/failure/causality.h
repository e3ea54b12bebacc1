/* Tells causes from consequences. The order of events within one process decides. Clocks are compared only
 * for signals, which say nothing about why they were sent. */
#pragma once

#include "decoder/rules/failure/failure.h"

/* Sets each failure's `caused_by`. May add failures for peers whose departure others' records show. */
void causality_find(struct failure_set *set);
