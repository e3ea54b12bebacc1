/* Turns one process's records into a `struct process`. */
#pragma once

#include "decoder/replay/process.h"

/* Loads a process from records that may come in parts. replay_note is a record_visitor. */
struct replay *replay_open(const struct process_files *source, struct intern_pools *pools);
void replay_note(void *replay, const struct record *record);
struct process *replay_close(struct replay *replay, struct reading reading);

/* False if work that is still pending may be older than the first record, as when the GPU is far behind its
 * host. It is then better to discard the replay, and to read more. */
bool replay_saw_all_pending(const struct replay *replay);
void replay_discard(struct replay *replay);
