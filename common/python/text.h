/* Python's strings as UTF-8. */
#pragma once

#include <stddef.h>

enum python_keep { PYTHON_KEEP_START, PYTHON_KEEP_END };

/* Writes `count` code points of `width` bytes each as terminated UTF-8, dropping whole characters if
 * they do not fit. What UTF-8 or a C string cannot hold, such as a lone surrogate, becomes '?'. */
void python_text_encode(char *out, size_t size, const void *characters, size_t width, size_t count,
                        enum python_keep keep);
