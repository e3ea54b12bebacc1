/* Moves older operations that nothing can wait for any more into their history, and drops their deps. */
#pragma once

#include "decoder/replay/state.h"

/* All but the last `kept_operations` may go. More records may follow. */
void replay_compact(struct replay *replay, size_t kept_operations);
