#include "decoder/model/follower.h"

#include "decoder/base/terminal.h"

/* Binaries are opened only when there is a new frame to look up. */
static void name_new_frames(struct model *model, ptrdiff_t known) {
    if (hmlen(model->stacks.frames) > known)
        stacks_resolve(&model->stacks, NULL, NULL);
}

void follower_read(struct follower *follower, const struct catalog *catalog) {
    ptrdiff_t known_frames = hmlen(follower->model.stacks.frames);
    EACH (source, catalog->sources) {
        uint64_t id = source->identity.id;
        if (hmgeti(follower->processes, id) < 0) {
            struct source *own = duplicate(source, sizeof *source);
            hmputs(follower->processes,
                   ((struct followed){id, own, loader_open(own, &follower->model.stacks)}));
        }
        struct followed *followed = hmgetp(follower->processes, id);
        struct reading before = followed->reading;
        *followed->source = *source;
        source_read_on(source, &followed->reading, false, loader_note, followed->loader);
        follower->lost_track |=
            before.last_frame && followed->reading.damaged_records > before.damaged_records;
        progress("reading traces", source - catalog->sources + 1, arrlenu(catalog->sources));
    }
    name_new_frames(&follower->model, known_frames);
}

const struct model *follower_model(struct follower *follower) {
    struct model *model = &follower->model;
    ptrdiff_t known_frames = hmlen(model->stacks.frames);
    EACH_ENTRY (followed, follower->processes) {
        source_read_on(followed->source, &followed->reading, true, loader_note, followed->loader);
        arrput(model->processes, loader_close(followed->loader, followed->reading));
    }
    model_link(model);
    name_new_frames(model, known_frames);
    return model;
}
