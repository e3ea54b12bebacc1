#include "common/host/reader.h"

#include "common/procfs.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const char *host_format(char *text, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

static int open_under_root(const struct host_reader *reader, const char *path) {
    return open(HOST_PATH("%s%s", reader->root, path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* Many files of sysfs open, and fail only when they are read. */
int host_read(const struct host_reader *reader, const char *path, char *text, size_t size) {
    text[0] = 0;
    int fd = open_under_root(reader, path);
    if (fd < 0)
        return errno;
    ssize_t length = read(fd, text, size - 1);
    int error = length < 0 ? errno : 0;
    close(fd);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    text[length > 0 ? length : 0] = 0;
    return error;
}

int host_each_line(const struct host_reader *reader, const char *path,
                   void (*visit)(void *context, char *line), void *context) {
    char text[4096];
    int fd = open_under_root(reader, path);
    if (fd < 0)
        return errno;
    size_t held = 0;
    ssize_t count;
    do {
        count = read(fd, text + held, sizeof text - 1 - held);
        char *line = text, *end = text + held + (count > 0 ? count : 0);
        for (char *newline = memchr(line, '\n', end - line); newline;
             newline = memchr(line, '\n', end - line)) {
            *newline = 0;
            visit(context, line);
            line = newline + 1;
        }
        held = end - line;
        memmove(text, line, held);
        if (held && (count == 0 || held == sizeof text - 1)) {
            text[held] = 0;
            visit(context, text);
            held = 0;
        }
    } while (count > 0);
    int error = count < 0 ? errno : 0;
    close(fd);
    return error;
}

struct name_search {
    void (*visit)(void *context, const char *name);
    void *context;
};

static void visit_unless_hidden(void *context, const char *name) {
    const struct name_search *search = context;
    if (name[0] != '.')
        search->visit(search->context, name);
}

int host_each_name(const struct host_reader *reader, const char *path,
                   void (*visit)(void *context, const char *name), void *context) {
    const char *folder = HOST_PATH("%s%s", reader->root, path);
    if (access(folder, R_OK))
        return errno;
    directory_each(folder, visit_unless_hidden, &(struct name_search){.visit = visit, .context = context});
    return 0;
}

int host_read_labelled(const struct host_reader *reader, const char *path, const char *label, char *text,
                       size_t size) {
    char start[4096];
    int error = host_read(reader, path, start, sizeof start);
    size_t length = strlen(label);
    text[0] = 0;
    if (error)
        return error;
    for (char *rest = start; rest;) {
        const char *line = strsep(&rest, "\n");
        if (!strncmp(line, label, length)) {
            snprintf(text, size, "%s", line + length + strspn(line + length, " \t:"));
            return 0;
        }
    }
    return ENODATA;
}

bool host_has(const struct host_reader *reader, const char *path) {
    return access(HOST_PATH("%s%s", reader->root, path), F_OK) == 0;
}

void host_emit(const struct host_reader *reader, const char *name, const char *value, int error) {
    reader->visit(reader->context, name, error ? "" : value, error);
}

void host_emit_file(const struct host_reader *reader, const char *name, const char *path) {
    char value[HOST_VALUE_BYTES];
    int error = host_read(reader, path, value, sizeof value);
    host_emit(reader, name, value, error);
}

void host_add_word(char *list, size_t size, const char *word) {
    size_t length = strlen(list);
    if (length + strlen(word) + 2 <= size)
        snprintf(list + length, size - length, "%s%s", length ? " " : "", word);
}
