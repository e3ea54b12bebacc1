/* Tells ranks from launchers and helpers, and sorts the ranks into worlds. */
#pragma once

#include "decoder/job/model.h"

struct world **worlds_find(struct model *model);
