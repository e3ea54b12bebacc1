/* Long waits that are for no other rank, as far as can be seen. They must not pass for health. */
#pragma once

#include "decoder/rules/finding.h"

/* In calls of PyTorch that have no hook. */
detector detect_unhooked_waits;

detector detect_long_waits;
