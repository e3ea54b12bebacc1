#include "decoder/read/pack.h"

#include "decoder/commands/command.h"
#include "decoder/read/excerpt.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static struct { const char *output, *tail; } given;

static void note_place(void *context, const struct frame *frame) {
    enum { MOST = MAX_RECORD_TEXT / 2 - 1 };
    struct record **places = context;
    char *text = format("%.*s%c%.*s", MOST, frame->file, 0, MOST, frame->function);
    size_t file_bytes = strlen(text) + 1;
    struct source_fields *fields = NEW(struct source_fields, (int64_t)frame->place_hash, frame->line);
    arrput(*places, ((struct record){KIND_SOURCE, CARRIED_DEPTH, sizeof *fields / sizeof(int64_t),
                                     file_bytes + strlen(text + file_bytes) + 1,
                                     .fields = (const int64_t *)fields, .text = text}));
}

/* How many operations there are from the first that is not known to have finished. */
static int64_t count_unfinished(const struct process *process) {
    EACH (op, process->ops)
        if (op->state != OP_FINISHED && process->nodes[op->node].op)
            return least(arrlen(process->ops) - (op - process->ops), RECENT_OPERATIONS);
    return 0;
}

static int compare_sources(const void *a, const void *b) {
    return COMPARE((*(struct process *const *)a)->source, (*(struct process *const *)b)->source);
}

static bool write_pack(FILE *out, const struct catalog *catalog) {
    struct model *model = model_build(catalog, RECENT_OPERATIONS);
    struct record *places = NULL; /* they serve all processes, so only the first member gets them */
    stacks_resolve(&model->stacks, note_place, &places);
    SORT(model->processes, compare_sources); /* reports break ties by the order of the input */
    FOR (process, model->processes) {
        struct part member = given.tail ? excerpt_tail(process->source, count_unfinished(process), places)
                                        : excerpt_whole(process->source, places);
        arrfree(places);
        struct pack_header header = pack_header_for(member.size);
        bool written = fwrite(&header, sizeof header, 1, out) && fwrite(member.bytes, member.size, 1, out);
        release((void *)member.bytes);
        if (!written)
            return false;
    }
    return fflush(out) == 0;
}

/* A file is replaced only by a whole pack, and may be one of the inputs. */
static bool save_pack(const char *path, const struct catalog *catalog) {
    struct stat status;
    bool replaces = stat(path, &status) || S_ISREG(status.st_mode);
    char *real = realpath(path, NULL), *target = format("%s", real ?: path);
    char *partial = format("%s.partial-XXXXXX", target);
    free(real);
    int fd = replaces ? mkstemp(partial) : -1;
    FILE *out = !replaces ? fopen(path, "we") : fd >= 0 ? fdopen(fd, "w") : NULL;
    bool saved = out && write_pack(out, catalog);
    saved = out && fclose(out) == 0 && saved && (!replaces || rename(partial, target) == 0);
    if (!saved)
        complain("cannot write %s: %s", path, strerror(errno));
    if (!saved && fd >= 0)
        unlink(partial);
    return saved;
}

static int pack_traces(int count, char **paths) {
    struct catalog catalog = {0};
    bool to_stdout = !given.output || equal(given.output, "-");
    if (to_stdout && isatty(STDOUT_FILENO))
        return usage_error("a pack is not for a terminal: give -o FILE" PACK_SUFFIX
                           ", or redirect the output");
    if (!open_traces(&catalog, count, paths))
        return STATUS_USAGE;
    return (to_stdout ? write_pack(stdout, &catalog) : save_pack(given.output, &catalog)) ? STATUS_FINE
                                                                                          : STATUS_USAGE;
}

static const struct command_option options[] = {
    {"output", 'o', "FILE", "Write the pack there, instead of to the standard output", &given.output},
    {"tail", 0, NULL, "Keep only what a verdict needs: the set-up and the last operations", &given.tail},
    {0}};

static const struct command pack = {
    "pack",
    "[PATH...]",
    "Put traces into one file, to take them to another machine",
    "Packs the traces, the records that are still in their rings, and the source lines of native frames.\n"
    "Every command reads a pack. Packs can be packed again, or joined with cat.\n\n"
    "  ranktrace pack -o job" PACK_SUFFIX "\n"
    "  for node in a b; do ssh $node ranktrace pack --tail /tmp/traces; done | ranktrace diagnose -",
    options,
    pack_traces,
    75};
REGISTER(commands, pack);
