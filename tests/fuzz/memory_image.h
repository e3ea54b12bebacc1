/* The input of fuzz_memory: a header, and then pieces of a process's memory, each followed by its bytes. */
#ifndef TESTS_FUZZ_MEMORY_IMAGE_H
#define TESTS_FUZZ_MEMORY_IMAGE_H

#include "common/python/python.h"

#include <stdio.h>
#include <string.h>

static const char *const image_symbols[] = {
    "__environ",   "Py_Version",   "_PyRuntime",     "PyCode_Type",
    "PyType_Type", "PyBytes_Type", "PyUnicode_Type", "_thread_db_pthread_tid"};
enum { IMAGE_SYMBOLS = sizeof image_symbols / sizeof *image_symbols };

struct image_header {
    uint64_t symbols[IMAGE_SYMBOLS];
    uint64_t minor; /* of Python's version, as its file's name would give it */
};

struct __attribute__((packed)) image_piece {
    uint64_t address;
    uint16_t bytes;
};

static inline uintptr_t image_symbol(void *header, const char *name) {
    for (size_t i = 0; i < IMAGE_SYMBOLS; i++)
        if (!strcmp(name, image_symbols[i]))
            return ((struct image_header *)header)->symbols[i];
    return 0;
}

struct image_reader {
    struct python python;
    void (*found)(const struct python_place *place);
};

static inline void describe_thread(void *context, __attribute__((unused)) pid_t tid,
                                   const struct python_frame *frames, size_t count) {
    const struct image_reader *reader = context;
    struct python_place place;
    for (size_t i = 0; i < count; i++)
        if (python_describe(&reader->python, frames[i], &place))
            reader->found(&place);
}

/* Reads every thread's Python stack, as `attach` does. */
static inline void image_each_place(struct image_header *header, pid_t pid,
                                    void (*found)(const struct python_place *place)) {
    struct image_reader reader = {.found = found};
    char series[8];
    snprintf(series, sizeof series, "3.%u", (uint8_t)header->minor);
    python_open_other(&reader.python, &(struct python_other){pid, image_symbol, header, series});
    python_each_thread(&reader.python, describe_thread, &reader);
}

#endif
