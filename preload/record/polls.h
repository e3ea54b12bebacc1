/* Decides which answers of a repeated call are worth a record, so that polling never pushes evidence
 * out. Keys may collide and threads may race; either only costs an extra record. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* True if the answer for `key` has changed. */
bool poll_changed(uint64_t key, int64_t answer);

/* The same, and also true ever less often while the answer stays, to show that someone still asks.
 * Returns how often it has been given in a row, or 0 for no record. */
uint64_t poll_due(uint64_t key, int64_t answer);

/* Makes the next answer count as changed. */
void poll_forget(uint64_t key);
