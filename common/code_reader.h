/* Access to the code and stacks of a process: the library's own, or one that `attach` looks at. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The addresses of a function. */
struct extent {
    uintptr_t start, end;
};

/* Each returns false if it cannot answer, and none may fault. */
struct code_reader {
    void *context;
    bool (*read)(void *context, uintptr_t address, void *to, size_t bytes);
    bool (*is_code)(void *context, uintptr_t address);
    bool (*find_function)(void *context, uintptr_t address, struct extent *function);
};
