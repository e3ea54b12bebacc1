/* Replays the records of communicators, process groups and operations. */
#pragma once

#include "decoder/replay/state.h"

/* `call` is NULL for a record that opens none. */
void members_note(struct replay *replay, const struct record *record, struct call *call);
