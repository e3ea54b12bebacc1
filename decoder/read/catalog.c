#include "decoder/read/catalog.h"

#include "decoder/read/intake.h"

#include <errno.h>

/* All that was found of one process. A pack numbers its frames anew, so its member is never mixed with
 * others. */
struct copies {
    size_t source;
    struct part *files, *rings, *packed; /* arrays, the last of one */
    struct pulse pulse, packed_pulse;    /* the latest of each */
    int64_t ring_ns;
};

/* False, after noting the problem. */
static bool read_heading(struct catalog *catalog, const struct part *part, struct heading *heading) {
    struct part_reader reader;
    int error = part_open(&reader, part);
    if (part_has_just_gone(part, error))
        return false;
    const char *cause = error ? part_error_text(error) : part_heading(&reader, heading);
    part_close(&reader);
    if (error || cause)
        intake_problem(catalog, part->path, cause);
    return !error && !cause;
}

static struct copies *copies_of(struct catalog *catalog, const struct heading *heading) {
    struct copies *copies = hmget(catalog->by_id, heading->identity.id);
    if (!copies) {
        copies = NEW(struct copies, arrlenu(catalog->sources));
        hmput(catalog->by_id, heading->identity.id, copies);
        arrput(catalog->sources, ((struct source){heading->identity, heading->started}));
    }
    return copies;
}

/* Between two of the same age the pack wins, since it has the ring's records, unless there was no ring.
 * A redacted copy never wins, or the job would be known by two sets of names. */
static void choose(struct catalog *catalog, const struct copies *copies) {
    bool use_pack =
        copies->packed &&
        (!copies->files || (copies->packed_pulse.at.monotonic_ns >= copies->pulse.at.monotonic_ns &&
                            !(copies->pulse.flags & PULSE_CLOSED) && !copies->packed_pulse.redaction));
    catalog->sources[copies->source].files = use_pack ? copies->packed : copies->files;
    catalog->sources[copies->source].rings = use_pack ? NULL : copies->rings;
}

static bool lists(const struct part *parts, const struct part *wanted) {
    EACH (part, wanted->bytes ? NULL : parts)
        if (!part->bytes && equal(part->path, wanted->path))
            return true;
    return false;
}

void catalog_add_headed(struct catalog *catalog, struct part part, struct heading heading) {
    struct copies *copies = copies_of(catalog, &heading);
    if (lists(heading.is_ring ? copies->rings : copies->files, &part))
        return;
    int64_t ns = heading.pulse.at.monotonic_ns;
    if (heading.is_ring) { /* only the first that can be read is used, so the newest goes there */
        size_t at = ns > copies->ring_ns ? 0 : arrlenu(copies->rings);
        arrins(copies->rings, at, part);
        copies->ring_ns = greatest(copies->ring_ns, ns);
    } else {
        arrput(copies->files, part);
        if (arrlen(copies->files) == 1) /* most have no more */
            TRIM(copies->files);
        copies->pulse = ns > copies->pulse.at.monotonic_ns ? heading.pulse : copies->pulse;
    }
    choose(catalog, copies);
}

void catalog_add_part(struct catalog *catalog, struct part part) {
    struct heading heading;
    if (read_heading(catalog, &part, &heading))
        catalog_add_headed(catalog, part, heading);
}

void catalog_add_packed(struct catalog *catalog, struct part part) {
    struct heading heading;
    if (!read_heading(catalog, &part, &heading))
        return;
    struct copies *copies = copies_of(catalog, &heading);
    const struct part *rival = copies->packed;
    if (rival && (COMPARE(!heading.pulse.redaction, !copies->packed_pulse.redaction) ?: COMPARE(rival->is_cut, part.is_cut)
                      ?: COMPARE(heading.pulse.at.monotonic_ns, copies->packed_pulse.at.monotonic_ns)
                      ?: COMPARE(part.size, rival->size)) <= 0)
        return;
    arrsetlen(copies->packed, 1);
    *copies->packed = part;
    copies->packed_pulse = part.is_cut ? (struct pulse){.redaction = heading.pulse.redaction} : heading.pulse;
    choose(catalog, copies);
}
