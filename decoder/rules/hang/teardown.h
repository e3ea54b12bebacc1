/* Teardowns that do not end, although no rank is missing from them. */
#pragma once

#include "decoder/rules/finding.h"

detector detect_stuck_teardowns;
