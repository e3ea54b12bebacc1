/* Where a process's time goes: into its own work, or into waiting for operations. All from its own clock. */
#pragma once

#include "decoder/replay/state.h"

/* It must see each record last. */
void timing_note(struct replay *replay, const struct record *record, struct call *call);

/* Takes the span from then to the record at hand out of the process's own time. */
void timing_note_suspension(struct replay *replay, int64_t from_ns);
