#include "decoder/cli/output.h"

#include "decoder/cli/messages.h"
#include "decoder/import/flight/flight.h"
#include "decoder/trace/read/detect_format.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_an_input(const struct stat *file, int count, char **inputs) {
    for (int i = 0; i < count; i++) {
        struct stat input;
        int error = equal(inputs[i], "-") ? fstat(STDIN_FILENO, &input) : stat(inputs[i], &input);
        if (!error && input.st_dev == file->st_dev && input.st_ino == file->st_ino)
            return true;
    }
    return false;
}

bool output_is_free(const char *path, int count, char **inputs) {
    struct stat file;
    if (!path || equal(path, "-"))
        return true;
    bool has_contents = stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size;
    const char *evidence = has_contents ? detect_evidence(&flight_converter, path) : NULL;
    if (!evidence && has_contents && is_an_input(&file, count, inputs))
        evidence = "one of the inputs";
    if (!evidence && (ends_with(path, TRACE_SUFFIX) || ends_with(path, RING_SUFFIX)))
        evidence = "named like a trace";
    if (evidence)
        complain("%s is %s, and will not be written over; give -o another name", path, evidence);
    return !evidence;
}

bool output_save(const char *path, bool (*put)(FILE *out, const void *context), const void *context) {
    struct stat file;
    bool replaces = stat(path, &file) || S_ISREG(file.st_mode);
    char *real = realpath(path, NULL), *target = format("%s", real ?: path);
    char *partial = format("%s.partial-XXXXXX", target);
    free(real);
    int fd = replaces ? mkstemp(partial) : -1;
    FILE *out = fd >= 0 ? fdopen(fd, "w") : NULL;
    if (!replaces)
        out = fopen(path, "we");
    bool saved = out && put(out, context) && !ferror(out);
    saved = out && fclose(out) == 0 && saved && (!replaces || rename(partial, target) == 0);
    if (!saved)
        complain("cannot write %s: %s", path, strerror(errno));
    if (!saved && fd >= 0)
        unlink(partial);
    return saved;
}
