/* Members of one communicator that chose the same GPU. */
#pragma once

#include "decoder/rules/finding.h"

detector detect_duplicate_gpus;
