/* Colour and size, where the output is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum style { STYLE_PLAIN, STYLE_STRONG, STYLE_FAINT, STYLE_BAD, STYLE_WARNING, STYLE_GOOD };

/* A terminal that can move its cursor. */
bool terminal_is_smart(FILE *out);

struct terminal_size {
    int rows, columns;
};
struct terminal_size terminal_size(FILE *out); /* 24 by 80 if it does not say */

/* `text` in that style if `out` is a terminal and NO_COLOR is unset or empty; else `text` itself. */
const char *styled(FILE *out, enum style style, const char *text);
