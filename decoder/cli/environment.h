/* Samples this host's clocks and identity. */
#pragma once

#include "decoder/job/environment.h"

struct environment environment_now(void);
