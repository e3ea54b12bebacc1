#include "decoder/job/model.h"

#include "decoder/base/parallel.h"

/* Operations that are kept whole: by each process, and shared out among all. */
enum { KEPT_BY_EACH = 8, KEPT_BY_ALL = 700000, KEPT_OF_FULL_HISTORY = 16 * KEPT_BY_ALL, FEWEST_READ = 64 };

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
    struct intern_pools stores[MAX_WORKERS];
};

static struct process *load_process(const struct process_files *source, uint64_t operations,
                                    size_t kept_operations, struct intern_pools *store) {
    struct replay *replay = replay_open(source, store);
    struct reading reading = process_files_read(source, operations, replay_note, replay);
    bool is_brief = operations < RECENT_OPERATIONS && !reading.from_start;
    if (is_brief && !replay_saw_all_pending(replay)) {
        replay_discard(replay);
        return load_process(source, RECENT_OPERATIONS, kept_operations, store);
    }
    replay_fold(replay, kept_operations);
    struct process *process = replay_close(replay, reading);
    process->stacks_if_brief = is_brief ? store->stacks : NULL;
    return process;
}

static void load(void *context, int worker, size_t index) {
    struct loading *loading = context;
    loading->model->processes[index] = load_process(&loading->catalog->processes[index], loading->operations,
                                                    loading->kept_operations, &loading->stores[worker]);
}

const struct member *member_at_length(const struct member *member) {
    struct intern_pools store = {member->process->stacks_if_brief};
    const struct process *again =
        store.stacks ? load_process(member->process->source, RECENT_OPERATIONS, SIZE_MAX, &store) : NULL;
    FOR_EACH (other, again ? again->members : NULL)
        if (other->id == member->id)
            return other;
    return member;
}

struct model *model_build_folded(const struct catalog *catalog, uint64_t operations, size_t kept_operations,
                                 const struct environment *environment) {
    struct model *model = allocate(1, sizeof *model);
    struct loading loading = {catalog, model, operations, kept_operations};
    for (int worker = 0; worker < MAX_WORKERS; worker++)
        loading.stores[worker].stacks = &model->stacks;
    arrsetlen(model->processes, arrlenu(catalog->processes));
    parallel_each("reading traces", arrlenu(catalog->processes), load, &loading);
    for (int worker = 0; worker < MAX_WORKERS; worker++)
        table_free(&loading.stores[worker].pool.known);
    model_link(model, environment);
    return model;
}

struct model *model_build(const struct catalog *catalog, uint64_t operations,
                          const struct environment *environment) {
    return model_build_folded(catalog, operations, SIZE_MAX, environment);
}

size_t operations_to_keep(size_t processes) {
    return KEPT_BY_EACH + KEPT_BY_ALL / (processes ?: 1);
}

uint64_t operations_to_read(size_t processes) {
    return min64(max64((int64_t)operations_to_keep(processes), FEWEST_READ), RECENT_OPERATIONS);
}

struct model *model_for_verdict(const struct catalog *catalog, bool is_full,
                                const struct environment *environment) {
    size_t processes = arrlenu(catalog->processes) ?: 1;
    if (is_full)
        return model_build_folded(catalog, WHOLE_HISTORY, KEPT_BY_EACH + KEPT_OF_FULL_HISTORY / processes,
                                  environment);
    return model_build_folded(catalog, operations_to_read(processes), operations_to_keep(processes),
                              environment);
}

void model_link(struct model *model, const struct environment *environment) {
    FOR_EACH (process, model->processes)
        FOR_EACH_FACT (fact, process, KIND_SOURCE)
            stacks_apply_source(&model->stacks, &fact->record);

    process_tree_link(model, environment);
    struct comm **comms = comms_join_by_id(model);
    clocks_align(model, comms);
    SORT(model->processes, compare_starts);
    struct world **worlds = worlds_find(model);
    FOR_EACH (world, worlds) {
        comms_join_within(world);
        ranks_assign(model, world);
        comms_name(world);
    }
    runs_find(model, worlds);
    FOR_EACH (process, model->processes)
        facts_drop_cache(process->facts, 0);
}
