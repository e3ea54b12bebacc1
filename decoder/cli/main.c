/* Finds the command, and runs it. */
#include "common/format.h"
#include "common/oom.h"
#include "decoder/cli/command.h"
#include "decoder/cli/output.h"

#include <unistd.h>

static int print_overview(FILE *out) {
    fputs("usage: ranktrace COMMAND [OPTION...] ...\n\nSays why a job on many GPUs hung or died.\n\n", out);
    for (size_t i = 0; commands[i]; i++)
        fprintf(out, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\nStart with:  ranktrace run -- torchrun --nproc-per-node 8 train.py\n"
          "More:        ranktrace COMMAND --help, man ranktrace, ranktrace --version\n",
          out);
    return out == stdout ? STATUS_FINE : STATUS_USAGE;
}

static int dispatch(int count, char **words) {
    if (count < 2)
        return print_overview(stderr);
    bool wants_help = equal(words[1], "--help") || equal(words[1], "-h") || equal(words[1], "help");
    if (wants_help && count == 2)
        return print_overview(stdout);
    if (equal(words[1], "--version")) {
        printf("ranktrace %s (trace format %d)\n", RANKTRACE_VERSION, FORMAT_VERSION);
        return STATUS_FINE;
    }
    const char *name = words[wants_help ? 2 : 1];
    for (size_t i = 0; commands[i]; i++)
        if (equal(commands[i]->name, name))
            return wants_help ? command_help(commands[i]) : command_run(commands[i], count - 1, words + 1);
    usage_error(format("unknown command '%s'", name));
}

static int64_t memory_limit(void) {
    const int64_t usual = INT64_C(16) << 30;
    const char *given = getenv("RANKTRACE_DECODER_MB") ?: "";
    char *end, cgroup[CGROUP_NAME_BYTES];
    long long mebibytes = strtoll(given, &end, 10);
    if (!*end && mebibytes > 0)
        return min64(mebibytes, INT64_MAX / 4 >> 20) << 20;
    if (*given)
        complain("RANKTRACE_DECODER_MB is not a whole number above 0, and is ignored");
    struct oom_fields oom;
    oom_read(&oom, cgroup);
    int64_t room = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (oom.limit > 0)
        room = min64(room, oom.limit);
    return room > 0 ? min64(usual, room / 4 * 3) : usual;
}

int main(int count, char **words) {
    callbacks.fatal = exit_on_fatal;
    memory_set_limit(memory_limit());
    int status = dispatch(count, words);
    output_close(stdout, true);
    return status;
}
