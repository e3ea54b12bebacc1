#include "decoder/cli/one_run.h"

#include "decoder/analysis/prepare.h"
#include "decoder/cli/environment.h"
#include "decoder/cli/output.h"
#include "decoder/job/build.h"

struct verdict *read_verdict(int count, char **paths, const char *run_id, uint64_t operations) {
    struct catalog *catalog = allocate(1, sizeof *catalog);
    if (!open_traces(catalog, count, paths))
        return NULL;
    if (operations != WHOLE_HISTORY)
        operations = max64((int64_t)(operations / (arrlenu(catalog->processes) ?: 1)), RECENT_OPERATIONS);
    struct environment environment = environment_now();
    struct model *model = model_build(catalog, operations, &environment);
    model_analyse(model);
    const struct run *run = choose_run(model, run_id);
    if (!run)
        return NULL;
    stacks_resolve(&model->stacks, NULL, NULL);
    struct verdict *verdict = verdict_reach(model, run);
    FOR_EACH (problem, catalog->problems)
        arrput(verdict->coverage.blind_spots, problem);
    return verdict;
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
