/* What every fuzzer does with the files that it has made. */
#ifndef TESTS_FUZZ_WHOLE_DECODER_H
#define TESTS_FUZZ_WHOLE_DECODER_H

#include "decoder/trace/read/catalog.h"

/* Runs the model, the rules and the reports. Aborts if a report
 * holds what a terminal would obey. It opens no file that a trace names. */
void decode_everything(struct catalog *catalog);

/* For an input that need not go further than the reader. */
void read_everything(struct catalog *catalog);

struct comparison;
void show_comparison(struct comparison *comparison);

#endif
