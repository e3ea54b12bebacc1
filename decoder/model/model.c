#include "decoder/model/model.h"

#include "decoder/base/parallel.h"

enum { KEPT_BY_EACH = 16, KEPT_BY_ALL = 800000 };

static int compare_starts(const void *a, const void *b) {
    const struct process *first = *(struct process *const *)a, *second = *(struct process *const *)b;
    return COMPARE(shared_time(first, first->started_ns), shared_time(second, second->started_ns))
               ?: strcmp(first->id, second->id);
}

struct loading {
    const struct catalog *catalog;
    struct model *model;
    uint64_t operations;
    size_t kept_operations;
    struct store stores[MAX_WORKERS];
};

static void load(void *context, int worker, size_t index) {
    struct loading *loading = context;
    const struct source *source = &loading->catalog->sources[index];
    struct loader *loader = loader_open(source, &loading->stores[worker]);
    struct reading reading = source_read(source, loading->operations, loader_note, loader);
    loader_fold(loader, loading->kept_operations);
    loading->model->processes[index] = loader_close(loader, reading);
}

struct model *model_build_folded(const struct catalog *catalog, uint64_t operations, size_t kept_operations) {
    struct model *model = allocate(1, sizeof *model);
    struct loading loading = {catalog, model, operations, kept_operations};
    for (int worker = 0; worker < MAX_WORKERS; worker++)
        loading.stores[worker].stacks = &model->stacks;
    arrsetlen(model->processes, arrlenu(catalog->sources));
    parallel_each("reading traces", arrlenu(catalog->sources), load, &loading);
    for (int worker = 0; worker < MAX_WORKERS; worker++)
        table_free(&loading.stores[worker].pool.known);
    model_link(model);
    return model;
}

struct model *model_build(const struct catalog *catalog, uint64_t operations) {
    return model_build_folded(catalog, operations, SIZE_MAX);
}

size_t operations_to_keep(size_t processes) {
    return KEPT_BY_EACH + KEPT_BY_ALL / (processes ?: 1);
}

struct model *model_for_verdict(const struct catalog *catalog) {
    return model_build_folded(catalog, RECENT_OPERATIONS, operations_to_keep(arrlenu(catalog->sources)));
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
