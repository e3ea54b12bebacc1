#include "decoder/import/flight/flight.h"

#include "common/clock.h"
#include "decoder/base/callbacks.h"
#include "decoder/import/flight/pickle.h"
#include "decoder/import/flight/translate.h"

#include <sys/stat.h>

/* Dumps are written because of a hang, so a short wait counts. */
enum { USUAL_STALL_MS = 1000 };
#define COARSE_FILE_TIME (2 * SECOND)

static bool recognizes(const uint8_t *head, size_t size) {
    static const char *const keys[] = {"pg_config",    "pg_status",         "comm_lib_version", "record_id",
                                       "nccl_version", "collective_seq_id", "entries"};
    char text[HEAD_BYTES + 1] = "";
    for (size_t from = 0, to = 0; from < size && from < HEAD_BYTES; from++)
        if (head[from]) /* lengths in a pickle, and UTF-16 */
            text[to++] = (char)head[from];
    bool is_data =
        (size && *head == PICKLE_FIRST_BYTE) || text[strspn(text, "\xef\xbb\xbf\xfe\xff \t\r\n")] == '{';
    int found = 0;
    for (size_t i = 0; i < COUNT(keys); i++)
        found += strstr(text, keys[i]) != NULL;
    return is_data && (found > 1 || strstr(text, "pg_config"));
}

/* By rank, NCCL's before Gloo's, and then the best first. */
static int compare_dumps(const void *a, const void *b) {
    const struct flight_dump *first = a, *second = b;
    return COMPARE(first->rank, second->rank) ?: COMPARE(first->is_gloo, second->is_gloo)
           ?: COMPARE(second->last_issue_ns, first->last_issue_ns) ?: COMPARE(second->last_ns, first->last_ns)
           ?: COMPARE(second->has_stacks, first->has_stacks) ?: strcmp(first->path, second->path);
}

/* PyTorch keeps one recorder for NCCL and another for Gloo. */
static void merge(struct flight_dump *into, struct flight_dump *gloo) {
    struct flight_entry *all = NULL;
    for (ptrdiff_t own = 0, other = 0; own < arrlen(into->entries) || other < arrlen(gloo->entries);) {
        bool takes_own = other == arrlen(gloo->entries) ||
                         (own < arrlen(into->entries) &&
                          (into->entries[own].created_ns <= gloo->entries[other].created_ns ||
                           (own && into->entries[own - 1].joins_next)));
        arrput(all, takes_own ? into->entries[own++] : gloo->entries[other++]);
    }
    arrfree(into->entries);
    arrfree(gloo->entries);
    into->entries = all;
    FOR_EACH (group, gloo->groups)
        arrput(into->groups, group);
    into->largest_rank = (int)max64(into->largest_rank, gloo->largest_rank);
    into->is_whole &= gloo->is_whole;
    into->has_stacks |= gloo->has_stacks;
    into->last_ns = max64(into->last_ns, gloo->last_ns);
    into->timeout_ns = max64(into->timeout_ns, gloo->timeout_ns);
}

/* The result takes over the entries of `all`. */
static struct flight_dump *one_for_each_rank(struct flight_dump *all, const char ***problems) {
    struct flight_dump *chosen = NULL;
    const struct flight_dump *best = NULL;
    SORT(all, compare_dumps);
    FOR_EACH_PTR (dump, all) {
        if (best && best->rank == dump->rank && best->is_gloo == dump->is_gloo) {
            if (arrlen(dump->entries) && dump->last_issue_ns != best->last_issue_ns)
                arrput(*problems, format("%s: it is left out, since %s is a later dump of rank %d",
                                         dump->path, best->path, dump->rank));
            arrfree(dump->entries);
            continue;
        }
        if (best && best->rank == dump->rank)
            merge(&arrlast(chosen), dump);
        else
            arrput(chosen, *dump);
        best = dump;
    }
    return chosen;
}

/* Gloo's groups do not list their ranks, so those that have used one are taken for its members. */
static void share_groups(struct flight_dump *dumps, int size) {
    struct table users = {0}, drifting = {0}; /* by group: an array of ranks; whether it drifts on any */
    int *everyone = NULL;
    for (int rank = 0; rank < size; rank++)
        arrput(everyone, rank);
    FOR_EACH_PTR (dump, dumps)
        FOR_EACH (group, dump->groups) {
            int *ranks = table_pointer(&users, group->id);
            arrput(ranks, dump->rank);
            table_point(&users, group->id, ranks);
            if (group->drifts)
                table_set(&drifting, group->id, true);
        }
    FOR_EACH_PTR (dump, dumps)
        FOR_EACH (group, dump->groups) {
            int *ranks = table_pointer(&users, group->id);
            group->drifts = table_number(&drifting, group->id);
            group->is_guessed = !group->ranks && !equal(group->purpose, "default_pg") && arrlen(ranks) < size;
            if (!group->ranks)
                group->ranks = group->is_guessed ? ranks : everyone;
        }
}

/* A dump seldom holds the time of its writing. Its file's time may be that of a copy, but no operation stays
 * pending for much longer than its timeout, and ranks write their dumps at about the same moment. */
static int64_t end_of(const struct flight_dump *dump, int64_t any_written_ns, unsigned *flags) {
    if (dump->written_ns || any_written_ns)
        return max64(dump->written_ns ?: any_written_ns, dump->last_ns);
    int64_t latest_ns = dump->last_ns + dump->timeout_ns;
    struct stat status;
    bool has_time = stat(dump->path, &status) == 0 && status.st_mtime > 0 && status.st_mtime < UINT32_MAX;
    int64_t file_ns = has_time ? status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec : 0;
    bool fits = file_ns >= dump->last_ns - COARSE_FILE_TIME && file_ns <= latest_ns;
    *flags |= fits ? FLIGHT_TIME_FROM_FILE : FLIGHT_TIME_GUESSED;
    return fits ? max64(file_ns, dump->last_ns) : latest_ns;
}

static void add_flags(struct flight_dump *dump) {
    dump->flags |= arrlen(dump->entries) && !dump->has_stacks ? FLIGHT_NO_STACKS : 0;
    dump->flags |= arrlen(dump->entries) && arrlast(dump->entries).is_unobserved ? FLIGHT_UNOBSERVED : 0;
    FOR_EACH_PTR (entry, dump->entries)
        dump->flags |= !entry->finished_ns && entry->group->is_guessed ? FLIGHT_MEMBERS_GUESSED : 0;
}

static struct trace_file *translate_all(struct flight_dump *dumps, uint64_t stall_ms) {
    struct flight_job job = {.origin_ns = INT64_MAX, .is_whole = true};
    const struct flight_dump *latest = dumps;
    int64_t any_written_ns = 0;
    FOR_EACH_PTR (dump, dumps) {
        job.size = (int)max64(job.size, dump->largest_rank + 1);
        job.is_whole &= dump->is_whole;
        any_written_ns = max64(any_written_ns, dump->written_ns);
        latest = dump->last_ns > latest->last_ns ? dump : latest;
        FOR_EACH_PTR (entry, dump->entries)
            job.origin_ns = min64(job.origin_ns, entry->created_ns - SECOND);
    }
    job.stall_ms =
        min64((int64_t)((stall_ms ?: USUAL_STALL_MS) & INT64_MAX), latest->timeout_ns / MILLISECOND);
    share_groups(dumps, job.size);
    struct trace_file *traces = NULL;
    FOR_EACH_PTR (dump, dumps) {
        const struct flight_dump *timed = arrlen(dump->entries) ? dump : latest;
        bool is_stale = any_written_ns > timed->last_ns + 2 * timed->timeout_ns; /* left by an earlier run */
        add_flags(dump);
        int64_t end_ns = end_of(timed, is_stale ? 0 : any_written_ns, &dump->flags);
        arrput(traces, flight_translate(&job, dump, end_ns));
    }
    return traces;
}

static struct trace_file *convert(const struct trace_file *files, uint64_t stall_ms, const char ***problems) {
    struct flight_dump *all = NULL;
    bool any_entry = false;
    FOR_EACH_PTR (file, files) {
        struct flight_dump dump;
        const char *problem = flight_dump_read(&dump, file);
        if (problem)
            arrput(*problems, format("%s: %s", file->path, problem));
        else
            arrput(all, dump);
        any_entry |= !problem && arrlen(dump.entries);
        progress("reading dumps", file - files + 1, arrlenu(files));
    }
    if (all && !any_entry)
        arrput(*problems,
               format("%s: no rank's dump holds an operation. Start the job with TORCH_FR_BUFFER_SIZE=2000 "
                      "(TORCH_NCCL_TRACE_BUFFER_SIZE in older releases). Since PyTorch 2.15, NCCL's "
                      "operations are in _dump_fr_trace(backend=\"nccl2\")",
                      all->path));
    struct flight_dump *dumps = any_entry ? one_for_each_rank(all, problems) : NULL;
    struct trace_file *traces = dumps ? translate_all(dumps, stall_ms) : NULL;
    FOR_EACH_PTR (dump, dumps)
        arrfree(dump->entries);
    return traces;
}

const struct converter flight_converter = {.recognizes = recognizes, .convert = convert};
