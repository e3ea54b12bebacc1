/* Follows each thread's open calls and polls, and keeps those that did not end well as waits. */
#pragma once

#include "decoder/replay/state.h"

/* Returns the call that the record opens, or NULL. */
struct call *waits_note(struct replay *replay, const struct record *record);
void waits_note_query(struct replay *replay, const struct record *record); /* of an event or a stream */

/* `wait`, made into one for what the member is busy with: its teardown, its creation or its work. */
struct wait member_wait(struct member *member, struct wait wait);

void waits_poll(struct replay *replay, int64_t key, struct wait wait);
void waits_end_poll(struct replay *replay, int64_t key);
void waits_abort(struct replay *replay);  /* a communicator is aborted */
void waits_forget(struct replay *replay); /* records are missing here */
void waits_conclude(struct replay *replay);
