/* Sorts worlds, launchers and helpers into runs. */
#pragma once

#include "decoder/job/model.h"

void runs_find(struct model *model, struct world **worlds);
