/* What a trace lacks when some of PyTorch's functions could not be hooked. */
#pragma once

#include "common/torch_hooks.h"

enum {
    LOSSES_HIDING_CREATION = LOSS_CREATION | LOSS_GLOO, /* whom a new group waits for */
    LOSSES_HIDING_WAITS = LOSSES_HIDING_CREATION | LOSS_STORE,
};

/* `missing_hooks` has the torch_bit of each. The first gives their torch_loss bits; the second needs one. */
unsigned missing_hooks_losses(uint64_t missing_hooks);
char *missing_hooks_text(uint64_t missing_hooks);
