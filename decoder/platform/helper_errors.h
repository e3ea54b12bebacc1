/* What a Python exception can say of a helper process, such as a data loader's worker or a tool. */
#pragma once

#include <stdbool.h>

enum helper_error {
    HELPER_ERROR_NEVER,   /* a mistake in the program's own values, such as KeyError */
    HELPER_ERROR_MAY_BE,  /* a broken pipe, or a type that programs raise over anything */
    HELPER_ERROR_FOR_SURE /* it is raised only over a helper's end */
};

enum helper_error helper_error_of(const char *exception_type);

/* Whether the source file is of a library that runs helpers and waits for them. */
bool file_manages_helpers(const char *path);
