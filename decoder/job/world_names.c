/* Names the worlds of a run for people: by their programs where those differ, else by number. */
#include "decoder/job/link.h"

#include "common/hash.h"
#include "decoder/job/programs.h"

void worlds_name(const struct run *run) {
    struct table uses = {0};
    if (arrlen(run->worlds) < 2)
        return;
    FOR_EACH (world, run->worlds) {
        world->name = process_program_name(world->processes[0]);
        table_set(&uses, hash_text(0, world->name), table_number(&uses, hash_text(0, world->name)) + 1);
    }
    for (ptrdiff_t i = 0; i < arrlen(run->worlds); i++) {
        struct world *world = run->worlds[i];
        if (table_number(&uses, hash_text(0, world->name)) > 1 || equal(world->name, "?"))
            world->name = format("world %td", i + 1);
    }
    table_free(&uses);
}
