/* Takes one file of any format into a catalog, within the limits. Private to read/. */
#pragma once

#include "decoder/trace/read/archive.h"

/* The file's bytes, if any, must be allocated, and the catalog takes them over. */
void load_file(struct catalog *catalog, struct trace_file file, struct provenance from);

/* Reads only as much of a stream as its first bytes call for. */
stream_loader load_stream;

/* Hands the converter the files that were kept for it. */
void load_converted(struct catalog *catalog);
