/* The ring's file, which outlives the process. It starts small, and takes no room that the disk lacks. */
#pragma once

#include "common/format.h"

#include <stdbool.h>

/* Makes the ring, in private memory if there is no place for a file. False if memory is short too. */
bool ring_file_open(const struct identity *identity, void (*when_filling)(void));

/* Gives a rank its whole ring now, since the disk may be full by the time that it is needed. */
void ring_file_enlarge(void);

/* Why there is no file, or 0. */
int ring_file_error(void);

/* After a failure, of the file that could not be made. */
const char *ring_file_path(void);

/* Where the job's rings go while there is room; NULL if that is not local. */
const char *ring_file_usual_folder(void);

/* Where this one went instead, so that only the trace file can lead a reader to it; or NULL. */
const char *ring_file_temporary_folder(void);
