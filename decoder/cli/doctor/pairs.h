/* A small all-reduce between each pair of GPUs, each in a process of its own, as in a job. */
#pragma once

#include "decoder/cli/doctor/examination.h"

/* With and without peer access. `nccl` is for dlopen. */
void examine_pairs(struct examination *exam, int gpus, const char *nccl);
