/* Finds libranktrace.so. */
#pragma once

const char *library_path(void); /* NULL after a complaint */
