/* Cycles in the wait graph. */
#pragma once

#include "decoder/rules/finding.h"

detector detect_deadlocks;
