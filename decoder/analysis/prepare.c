#include "decoder/analysis/prepare.h"

#include "decoder/analysis/completion.h"
#include "decoder/analysis/inferred_waits.h"
#include "decoder/job/launchers.h"

/* Where nobody waited, the workers that a launcher ended were idle. */
static void note_idle_ends(const struct world *world) {
    FOR_EACH (process, world->processes)
        FOR_EACH_PTR (wait, process->waits)
            if (!wait->is_background)
                return;
    FOR_EACH (process, world->processes)
        process->end.ended_while_idle = process_was_ended_by_launcher(process);
}

void model_analyse(struct model *model) {
    FOR_EACH (run, model->runs)
        FOR_EACH (world, run->worlds) {
            completion_find(world);
            FOR_EACH (process, world->processes)
                inferred_waits_find(process);
            note_idle_ends(world);
        }
    FOR_EACH (process, model->processes)
        facts_drop_cache(process->facts, 0);
}
