#include "decoder/cli/output.h"

#include "decoder/cli/messages.h"
#include "decoder/import/flight/flight.h"
#include "decoder/trace/read/detect_format.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *given_path, *target, *partial; /* `partial` is NULL unless a file is replaced */

static bool is_an_input(const struct stat *file, int count, char **inputs) {
    for (int i = 0; i < count; i++) {
        struct stat input;
        int error = equal(inputs[i], "-") ? fstat(STDIN_FILENO, &input) : stat(inputs[i], &input);
        if (!error && input.st_dev == file->st_dev && input.st_ino == file->st_ino)
            return true;
    }
    return false;
}

void output_check(const char *path, int count, char **inputs) {
    struct stat file;
    if (!path || equal(path, "-"))
        return;
    bool has_contents = stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size;
    const char *evidence = has_contents ? detect_evidence(&flight_converter, path) : NULL;
    if (!evidence && has_contents && is_an_input(&file, count, inputs))
        evidence = "one of the inputs";
    if (!evidence && (ends_with(path, TRACE_SUFFIX) || ends_with(path, RING_SUFFIX)))
        evidence = "named like a trace";
    if (evidence)
        die("%s is %s, and will not be written over; give -o another name", path, evidence);
}

FILE *output_open(const char *path) {
    struct stat file;
    if (!path || equal(path, "-"))
        return stdout;
    given_path = path;
    target = realpath(path, NULL) ?: path;
    char *name = stat(path, &file) || S_ISREG(file.st_mode) ? format("%s.partial-XXXXXX", target) : NULL;
    int fd = name ? mkstemp(name) : open(path, O_WRONLY | O_CLOEXEC);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
    if (!out)
        die("cannot write %s: %s", path, strerror(errno));
    partial = name;
    return out;
}

void output_close(FILE *out, bool is_whole) {
    is_whole = is_whole && fflush(out) == 0 && !ferror(out);
    if (out == stdout && !is_whole)
        die("cannot write the output: %s", strerror(errno));
    if (out == stdout || (is_whole && fclose(out) == 0 && (!partial || rename(partial, target) == 0)))
        return;
    int error = errno;
    if (partial)
        unlink(partial);
    die("cannot write %s: %s", given_path, strerror(error));
}
