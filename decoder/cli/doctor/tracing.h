/* Runs the user's program once, traced into a temporary folder, to learn whether NCCL is seen in it. */
#pragma once

#include "decoder/cli/doctor/examination.h"

/* Adds the path of that NCCL to the profile. */
void examine_command(struct examination *exam, char **command, bool keeps_stdout);
