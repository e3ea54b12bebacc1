/* Ranks that were told different sizes of the world. */
#pragma once

#include "decoder/rules/finding.h"

detector detect_size_disagreements;
