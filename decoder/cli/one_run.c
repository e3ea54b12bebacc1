#include "decoder/cli/one_run.h"

#include "decoder/cli/environment.h"
#include "decoder/cli/output.h"

const struct verdict *read_verdict(int count, char **paths, const char *run_id, uint64_t operations,
                                   bool wants_stragglers) {
    struct catalog *catalog = allocate(1, sizeof *catalog);
    if (!open_traces(catalog, count, paths))
        return NULL;
    if (operations != WHOLE_HISTORY)
        operations = max64((int64_t)(operations / (arrlenu(catalog->processes) ?: 1)), RECENT_OPERATIONS);
    struct diagnosis *diagnosis = diagnose_here((struct inputs){
        .catalog = catalog, .depth = whole_depth(operations), .wants_stragglers = wants_stragglers});
    const struct run *run = choose_run(diagnosis->model, run_id);
    return run ? diagnosis_verdict(diagnosis, run) : NULL;
}

struct writing {
    void (*put)(FILE *out, const struct verdict *verdict);
    const struct verdict *verdict;
};

static bool put_verdict(FILE *out, const void *context) {
    const struct writing *writing = context;
    writing->put(out, writing->verdict);
    return true;
}

int write_output(const char *path, void (*put)(FILE *out, const struct verdict *verdict),
                 const struct verdict *verdict) {
    if (equal(path, "-"))
        return put(stdout, verdict), STATUS_FINE;
    return output_save(path, put_verdict, &(struct writing){put, verdict}) ? STATUS_FINE : STATUS_USAGE;
}
