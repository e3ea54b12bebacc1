/* Steps of model_link. */
#pragma once

#include "decoder/job/model.h"

void clocks_align(struct model *model, struct comm **comms);
struct world **worlds_find(struct model *model);
void runs_find(struct model *model, struct world **worlds);
