/* Makes C++ symbols readable, with libstdc++ where it is installed. */
#pragma once

/* The name without its parameters and return type, cut to 255 bytes. Any other name is copied. */
char *demangle(const char *raw);
