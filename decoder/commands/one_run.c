#include "decoder/commands/one_run.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

struct verdict *read_verdict(int count, char **paths, const char *run_id, uint64_t operations) {
    struct catalog *catalog = allocate(1, sizeof *catalog);
    if (!open_traces(catalog, count, paths))
        return NULL;
    if (operations != WHOLE_HISTORY)
        operations = greatest((int64_t)(operations / (arrlenu(catalog->sources) ?: 1)), RECENT_OPERATIONS);
    struct model *model = model_build(catalog, operations);
    const struct run *run = choose_run(model, run_id);
    if (!run)
        return NULL;
    stacks_resolve(&model->stacks, NULL, NULL);
    struct verdict *verdict = verdict_reach(model, run);
    FOR (problem, catalog->problems)
        arrput(verdict->coverage.blind_spots, problem);
    return verdict;
}

static FILE *open_beside(const char *path, char **partial) {
    *partial = format("%s.XXXXXX", path);
    int fd = mkstemp(*partial);
    return fd < 0 ? NULL : fdopen(fd, "w");
}

int write_output(const char *path, void (*put)(FILE *out, const struct verdict *verdict),
                 const struct verdict *verdict) {
    if (equal(path, "-"))
        return put(stdout, verdict), STATUS_FINE;
    if (ends_with(path, TRACE_SUFFIX) || ends_with(path, RING_SUFFIX))
        return usage_error(format("%s is named like a trace, and will not be written over", path));
    struct stat file;
    char *partial = NULL;
    FILE *out =
        lstat(path, &file) == 0 && !S_ISREG(file.st_mode) ? fopen(path, "we") : open_beside(path, &partial);
    if (out)
        put(out, verdict);
    bool written = out && !ferror(out);
    if (out && !fclose(out) && written && (!partial || !rename(partial, path)))
        return STATUS_FINE;
    complain("cannot write %s: %s", path, strerror(errno));
    if (out && partial)
        unlink(partial);
    return STATUS_USAGE;
}
