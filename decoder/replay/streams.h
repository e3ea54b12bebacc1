/* Replays CUDA's ordering rules, to learn which operations a wait covers and which have finished. */
#pragma once

#include "decoder/replay/state.h"

struct stream *streams_find(struct replay *replay, int64_t handle, int64_t device);

/* The dep after all the work that is enqueued there. */
uint32_t streams_tail(struct replay *replay, struct stream *stream);
uint32_t streams_device_tail(struct replay *replay, int64_t device);

/* Whether it is only a guess which GPU a default stream is of. For a whole device, `stream` is 0. */
bool streams_device_is_guess(const struct replay *replay, int64_t stream, int64_t device);

uint32_t streams_launch(struct replay *replay, struct issued *issued, size_t count); /* the dep after all */
void streams_add_checkpointed(struct replay *replay, struct op op, uint64_t digest);
void streams_cancel(struct replay *replay, size_t first_op, size_t count);
void streams_finish(struct replay *replay, uint32_t last); /* and all before it */
void streams_note(struct replay *replay, const struct record *record);
