#include "decoder/model/follower.h"

#include "decoder/base/terminal.h"

/* Binaries are opened only when there is a new frame to look up. */
static void name_new_frames(struct model *model, ptrdiff_t known) {
    if (hmlen(model->stacks.frames) > known)
        stacks_resolve(&model->stacks, NULL, NULL);
}

/* Renews the pulse if the files have not grown. They are measured last, so that no frame is older than it. */
static bool has_grown(struct followed *followed) {
    struct pulse pulse = followed->reading.pulse;
    uint64_t bytes = 0, before = followed->file_bytes;
    EACH (part, followed->source->files) {
        struct part_reader reader;
        struct heading heading;
        if (!part_open(&reader, part) && !part_heading(&reader, &heading) &&
            heading.pulse.at.monotonic_ns >= pulse.at.monotonic_ns)
            pulse = heading.pulse;
        part_close(&reader);
        bytes += part_open(&reader, part) ? 0 : reader.size;
        part_close(&reader);
    }
    followed->file_bytes = bytes;
    if (bytes == before)
        followed->reading.pulse = pulse;
    return bytes != before;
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
        if (has_grown(followed))
            source_read_on(source, &followed->reading, false, loader_note, followed->loader);
        follower->lost_track |=
            before.last_frame && followed->reading.damaged_records > before.damaged_records;
        progress("reading traces", source - catalog->sources + 1, arrlenu(catalog->sources));
    }
    name_new_frames(&follower->model, known_frames);
}

const struct model *follower_model(struct follower *follower, bool with_rings) {
    struct model *model = &follower->model;
    ptrdiff_t known_frames = hmlen(model->stacks.frames);
    EACH_ENTRY (followed, follower->processes) {
        if (with_rings || !(followed->reading.pulse.flags & PULSE_BEATING))
            source_read_on(followed->source, &followed->reading, true, loader_note, followed->loader);
        arrput(model->processes, loader_close(followed->loader, followed->reading));
    }
    model_link(model);
    name_new_frames(model, known_frames);
    return model;
}
