/* Ranks at the ends of the chains of waits: absent, silent, never started, or holding up a teardown. */
#pragma once

#include "decoder/rules/finding.h"

detector detect_absent_ranks;

/* Sync points that lack members which cannot be named. */
detector detect_unnamed_members;
