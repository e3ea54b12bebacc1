/* A GPU that has not got to what its host enqueued. Only markers can show it. */
#pragma once

#include "decoder/rules/finding.h"

detector detect_gpu_stall;
