/* Of the `run`s that share a folder, only the one with the lease reads all of it, so that a verdict's cost
 * does not grow with their number. It needs no file locks and no common clock. At worst, two read at once. */
#pragma once

#include <stdbool.h>

/* False while another `run` has it. Where the folder cannot be written, everyone gets it. */
bool lease_take(const char *directory);
void lease_release(void);
