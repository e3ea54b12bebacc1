/* Where there are only snapshots, and no rank is plainly absent: whether a few stand apart from the rest. */
#pragma once

#include "decoder/rules/finding.h"

detector detect_odd_ranks;
