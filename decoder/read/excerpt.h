/* Makes one trace file in memory of all that there is of a process, its ring included. */
#ifndef DECODER_READ_EXCERPT_H
#define DECODER_READ_EXCERPT_H

#include "decoder/read/source.h"

/* `extra` is an array of records to add at the end. What is damaged or missing stays so. */
struct part excerpt_whole(const struct source *source, const struct record *extra);

/* The set-up, the last operations, and whatever bears on a verdict from shortly before the last `unfinished`
 * ones. */
struct part excerpt_tail(const struct source *source, int64_t unfinished, const struct record *extra);

#endif
