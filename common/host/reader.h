/* What the readers of host facts share. Paths are absolute, and are looked up under the root. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { HOST_PATH_BYTES = 1024, HOST_NAME_BYTES = 160, HOST_VALUE_BYTES = 512 };

/* `error` is 0, or the errno that kept the fact from being read; `value` is then "". */
typedef void host_fact_visitor(void *context, const char *name, const char *value, int error);

struct host_reader {
    const char *root;
    host_fact_visitor *visit;
    void *context;
    int pid; /* whose limits are read; 0 for our own */
};

/* A formatted text that lasts until the end of the enclosing block. */
#define HOST_PATH(...) host_format((char[HOST_PATH_BYTES]){0}, HOST_PATH_BYTES, __VA_ARGS__)
#define HOST_NAME(...) host_format((char[HOST_NAME_BYTES]){0}, HOST_NAME_BYTES, __VA_ARGS__)
const char *host_format(char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* These return 0 or an errno. */

/* The start of a file, without its trailing white space. */
int host_read(const struct host_reader *reader, const char *path, char *text, size_t size);

/* Visits each line, without its newline. Very long lines come in pieces. */
int host_each_line(const struct host_reader *reader, const char *path,
                   void (*visit)(void *context, char *line), void *context);

/* Visits each name in a folder that does not start with a dot. */
int host_each_name(const struct host_reader *reader, const char *path,
                   void (*visit)(void *context, const char *name), void *context);

/* The rest of the first line that starts with `label`, less leading blanks and colons. */
int host_read_labelled(const struct host_reader *reader, const char *path, const char *label, char *text,
                       size_t size);

bool host_has(const struct host_reader *reader, const char *path);

void host_emit(const struct host_reader *reader, const char *name, const char *value, int error);
void host_emit_file(const struct host_reader *reader, const char *name, const char *path);

/* Adds a word to a list that is separated by blanks, if it fits. */
void host_add_word(char *list, size_t size, const char *word);
