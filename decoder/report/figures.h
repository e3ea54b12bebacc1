/* Words for the numbers and names in tables and pictures. */
#ifndef DECODER_REPORT_FIGURES_H
#define DECODER_REPORT_FIGURES_H

#include "decoder/model/model.h"

char *fine_duration_text(int64_t ns);     /* "85us", "1.2ms", "20ms", "3.4s", "11m" */
const char *op_name(const struct op *op); /* "AllReduce", "barrier" */

/* Printable, and cut to `most` characters, of which the last three are then dots. */
char *clipped(const char *text, size_t most);

#endif
