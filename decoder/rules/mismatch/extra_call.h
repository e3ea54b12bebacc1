/* A collective that some ranks called, and the others finished without. */
#pragma once

#include "decoder/rules/finding.h"

detector detect_extra_calls;
