/* Where a process's time goes: into its own work, or into waiting for operations. All from its own clock. */
#pragma once

#include "decoder/replay/state.h"

/* It must see each record last. */
void timing_note(struct replay *replay, const struct record *record, struct call *call);
