/* Ranks that, after a restart by torchrun, took NCCL's id from the attempt before. */
#pragma once

#include "decoder/rules/finding.h"

detector detect_stale_ids;
