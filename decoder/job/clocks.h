/* Puts all processes on one timeline, which is good enough to order starts and silences, not operations. */
#pragma once

#include "decoder/job/model.h"

void clocks_align(struct model *model, struct comm **comms);
