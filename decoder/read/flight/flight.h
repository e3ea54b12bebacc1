/* PyTorch's Flight Recorder dumps, pickled or JSON, as traces in memory. */
#ifndef DECODER_READ_FLIGHT_FLIGHT_H
#define DECODER_READ_FLIGHT_FLIGHT_H

#include "decoder/read/catalog.h"

/* Whether a file in a folder is worth a look. */
bool flight_name_fits(const char *name);

/* By its first bytes. */
bool flight_is_dump(const struct part *part);

/* Adds a trace for each rank's dumps among catalog->others. Call it once, after the last path. */
void flight_convert(struct catalog *catalog);

#endif
