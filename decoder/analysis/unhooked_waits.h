/* Finds waits inside PyTorch's distributed package that no hook saw, so that a rank which only waits is not
 * taken for the cause. Whom it waits for is not known. */
#pragma once

#include "decoder/job/model.h"

void unhooked_waits_find(struct process *process); /* after inferred_waits_find */
