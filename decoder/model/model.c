#include "decoder/model/model.h"

#include "decoder/base/terminal.h"

static int compare_starts(const void *a, const void *b) {
    const struct process *first = *(struct process *const *)a, *second = *(struct process *const *)b;
    return COMPARE(shared_time(first, first->started_ns), shared_time(second, second->started_ns))
               ?: strcmp(first->id, second->id);
}

struct model *model_build(const struct catalog *catalog, uint64_t operations) {
    struct model *model = allocate(1, sizeof *model);
    EACH (source, catalog->sources) {
        struct process *process = process_load(source, operations, &model->stacks);
        arrput(model->processes, process);
        progress("reading traces", arrlenu(model->processes), arrlenu(catalog->sources));
    }
    model_link(model);
    return model;
}

void model_link(struct model *model) {
    FOR (process, model->processes)
        EACH_FACT (fact, process, KIND_SOURCE)
            stacks_apply_source(&model->stacks, &fact->record);

    family_link(model);
    struct comm **comms = comms_join_by_id(model);
    clocks_align(model, comms);
    SORT(model->processes, compare_starts);
    struct world **worlds = worlds_find(model);
    FOR (world, worlds) {
        comms_join_within(world);
        ranks_assign(model, world);
        comms_name(world);
        outlook_find(world);
        hosts_revise_waits(world);
    }
    runs_find(model, worlds);
}
