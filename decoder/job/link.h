/* Steps of model_link. */
#pragma once

#include "decoder/job/environment.h"
#include "decoder/job/model.h"

void clocks_align(struct model *model, struct comm **comms);
struct world **worlds_find(struct model *model, const struct environment *environment);
void bridges_find(struct world **worlds);
void runs_find(struct model *model, struct world **worlds);
void bridges_guess(const struct run *run);
void worlds_name(const struct run *run);
