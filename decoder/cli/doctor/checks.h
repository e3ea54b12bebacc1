/* The known causes that can be told from a host's facts. */
#pragma once

#include "decoder/cli/doctor/examination.h"

void examine_facts(struct examination *exam);
