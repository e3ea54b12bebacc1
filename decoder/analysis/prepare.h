/* The first analysis, which every reader of a model's waits relies on. */
#pragma once

#include "decoder/job/model.h"

/* Finds what can finish, and revises each process's waits. Call it once, after the model is built. */
void model_analyse(struct model *model);
