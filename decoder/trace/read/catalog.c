#include "decoder/trace/read/catalog.h"

#include "decoder/trace/read/detect_format.h"

#include <errno.h>

/* All that was found of one process. A pack numbers its blocks anew, so its member is never mixed with
 * others. */
struct copies {
    size_t source;
    struct trace_file *files, *rings, *packed;    /* arrays, the last of one */
    struct heartbeat heartbeat, packed_heartbeat; /* the latest of each */
    int64_t ring_ns;
};

/* False, after noting the problem. */
static bool read_heading(struct catalog *catalog, const struct trace_file *part, struct heading *heading) {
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
        arrput(catalog->sources, ((struct process_files){heading->identity, heading->started}));
    }
    return copies;
}

/* Between two of the same age the pack wins, since it has the ring's records, unless there was no ring.
 * A redacted copy never wins, or the job would be known by two sets of names. */
static void choose(struct catalog *catalog, const struct copies *copies) {
    bool use_pack = copies->packed &&
                    (!copies->files ||
                     (copies->packed_heartbeat.at.monotonic_ns >= copies->heartbeat.at.monotonic_ns &&
                      !(copies->heartbeat.flags & HEARTBEAT_CLOSED) && !copies->packed_heartbeat.redaction));
    catalog->sources[copies->source].files = use_pack ? copies->packed : copies->files;
    catalog->sources[copies->source].rings = use_pack ? NULL : copies->rings;
}

static bool lists(const struct trace_file *parts, const struct trace_file *wanted) {
    FOR_EACH_PTR (part, wanted->bytes ? NULL : parts)
        if (!part->bytes && equal(part->path, wanted->path))
            return true;
    return false;
}

void catalog_add_headed(struct catalog *catalog, struct trace_file part, struct heading heading) {
    struct copies *copies = copies_of(catalog, &heading);
    if (lists(heading.is_ring ? copies->rings : copies->files, &part))
        return;
    int64_t ns = heading.heartbeat.at.monotonic_ns;
    if (heading.is_ring) { /* only the first that can be read is used, so the newest goes there */
        size_t at = ns > copies->ring_ns ? 0 : arrlenu(copies->rings);
        arrins(copies->rings, at, part);
        copies->ring_ns = max64(copies->ring_ns, ns);
    } else {
        arrput(copies->files, part);
        if (arrlen(copies->files) == 1) /* most have no more */
            TRIM(copies->files);
        copies->heartbeat = ns > copies->heartbeat.at.monotonic_ns ? heading.heartbeat : copies->heartbeat;
    }
    choose(catalog, copies);
}

void catalog_add_part(struct catalog *catalog, struct trace_file part) {
    struct heading heading;
    if (read_heading(catalog, &part, &heading))
        catalog_add_headed(catalog, part, heading);
}

void catalog_add_packed(struct catalog *catalog, struct trace_file part) {
    struct heading heading;
    if (!read_heading(catalog, &part, &heading))
        return;
    struct copies *copies = copies_of(catalog, &heading);
    const struct trace_file *rival = copies->packed;
    if (rival && (COMPARE(!heading.heartbeat.redaction, !copies->packed_heartbeat.redaction) ?: COMPARE(rival->is_cut, part.is_cut)
                      ?: COMPARE(heading.heartbeat.at.monotonic_ns, copies->packed_heartbeat.at.monotonic_ns)
                      ?: COMPARE(part.size, rival->size)) <= 0)
        return;
    arrsetlen(copies->packed, 1);
    *copies->packed = part;
    copies->packed_heartbeat =
        part.is_cut ? (struct heartbeat){.redaction = heading.heartbeat.redaction} : heading.heartbeat;
    choose(catalog, copies);
}
