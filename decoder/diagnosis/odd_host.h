/* Mentions that a suspect's host differs from most of the others. It is a lead, and changes no verdict. */
#pragma once

#include "decoder/rules/finding.h"

void describe_odd_hosts(const struct run *run, struct finding **findings);
