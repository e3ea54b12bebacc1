#include "decoder/cli/command.h"

#include "common/clock.h"
#include "common/oom.h"
#include "common/settings.h"
#include "decoder/base/terminal.h"
#include "decoder/rules/verdict.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

enum { FIRST_LONG_OPTION = 256, MOST_PROBLEMS = 10 };

static const struct command *running;

static int compare_commands(const void *a, const void *b) {
    return COMPARE((*(const struct command *const *)a)->order, (*(const struct command *const *)b)->order);
}

const struct command **all_commands(void) {
    const struct command **all = NULL;
    REGISTERED (const struct command, command, commands)
        arrput(all, *command);
    SORT(all, compare_commands);
    return all;
}

static int compare_codes(const void *a, const void *b) {
    return strcmp((*(const struct code *const *)a)->name, (*(const struct code *const *)b)->name);
}

const struct code **all_codes(void) {
    const struct code **all = NULL;
    REGISTERED (const struct code, code, codes)
        arrput(all, *code);
    SORT(all, compare_codes);
    return all;
}

static void print_overview(FILE *out) {
    const struct command **all = all_commands();
    fputs("usage: ranktrace COMMAND [OPTION...] ...\n\nSays why a job on many GPUs hung or died.\n\n", out);
    FOR_EACH (command, all)
        fprintf(out, "  %-10s%s\n", command->name, command->summary);
    fputs("\nStart with:  ranktrace run -- torchrun --nproc-per-node 8 train.py\n"
          "More:        ranktrace COMMAND --help, man ranktrace, ranktrace --version\n",
          out);
}

char *command_synopsis(const struct command *command) {
    return format("ranktrace %s%s%s%s", command->name, command->options ? " [OPTION...]" : "",
                  *command->operands ? " " : "", command->operands);
}

char *option_synopsis(const struct command_option *option) {
    char *names = option->letter ? format("-%c, ", option->letter) : NULL;
    append(&names, "--%s%s%s", option->name, option->value ? " " : "", option->value ?: "");
    return names;
}

static void print_help(const struct command *command) {
    printf("usage: %s\n\n%s\n", command_synopsis(command), command->details);
    for (const struct command_option *option = command->options; option && option->name; option++)
        printf("%s  %-25s %s\n", option == command->options ? "\n" : "", option_synopsis(option),
               option->help);
}

int usage_error(const char *message) {
    complain("%s; see `ranktrace %s%s--help`", message, running ? running->name : "", running ? " " : "");
    return STATUS_USAGE;
}

static int run_command(const struct command *command, int count, char **words) {
    struct option *long_options = NULL;
    char *letters = format("%s:h", command->takes_program ? "+" : "");
    for (int i = 0; command->options && command->options[i].name; i++) {
        const struct command_option *option = &command->options[i];
        arrput(long_options,
               ((struct option){option->name, option->value != NULL, NULL, FIRST_LONG_OPTION + i}));
        if (option->letter)
            append(&letters, "%c%s", option->letter, option->value ? ":" : "");
    }
    arrput(long_options, ((struct option){"help", no_argument, NULL, 'h'}));
    arrput(long_options, (struct option){0});
    running = command;
    for (int found; (found = getopt_long(count, words, letters, long_options, NULL)) != -1;) {
        if (found == 'h')
            return print_help(command), STATUS_FINE;
        const char *word =
            optopt > 0 && optopt < FIRST_LONG_OPTION ? format("-%c", optopt) : words[optind - 1];
        if (found == '?' || found == ':')
            return usage_error(format(found == ':' ? "%s needs a value" : "unknown option %s", word));
        for (int i = 0; command->options && command->options[i].name; i++)
            if (found == FIRST_LONG_OPTION + i || found == command->options[i].letter)
                *command->options[i].given = command->options[i].value ? optarg : "";
    }
    return command->run(count - optind, words + optind);
}

static int dispatch(int count, char **words) {
    if (count < 2)
        return print_overview(stderr), STATUS_USAGE;
    bool wants_help = equal(words[1], "--help") || equal(words[1], "-h") || equal(words[1], "help");
    if (wants_help && count == 2)
        return print_overview(stdout), STATUS_FINE;
    if (equal(words[1], "--version"))
        return printf("ranktrace %s (trace format %d)\n", RANKTRACE_VERSION, FORMAT_VERSION), STATUS_FINE;
    const char *name = words[wants_help ? 2 : 1];
    REGISTERED (const struct command, command, commands)
        if (equal((*command)->name, name))
            return wants_help ? (print_help(*command), STATUS_FINE)
                              : run_command(*command, count - 1, words + 1);
    return usage_error(format("unknown command '%s'", name));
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

int command_main(int count, char **words) {
    callbacks.fatal = exit_on_fatal;
    memory_set_limit(memory_limit());
    int status = dispatch(count, words);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    complain("cannot write the output: %s", strerror(errno));
    return STATUS_USAGE;
}

bool seconds_option(const char *name, const char *value, int64_t *ns) {
    uint64_t ms;
    if (!parse_thousandths(value, &ms) || ms > INT64_MAX / 4 / MILLISECOND)
        return usage_error(format("--%s takes a number of seconds, not '%s'", name, value)), false;
    *ns = (int64_t)ms * MILLISECOND;
    return true;
}

bool open_traces(struct catalog *catalog, int count, char **paths) {
    progress_enable(true);
    const char *usual = getenv("RANKTRACE_DIR");
    usual = usual && *usual ? usual : "ranktrace-out";
    bool all_exist = count || catalog_add_path(catalog, usual);
    for (int i = 0; i < count; i++)
        all_exist &= catalog_add_path(catalog, paths[i]);
    all_exist &= catalog_finish(catalog);
    for (ptrdiff_t i = 0; i < min64(arrlen(catalog->problems), MOST_PROBLEMS); i++)
        complain("%s", catalog->problems[i]);
    if (arrlen(catalog->problems) > MOST_PROBLEMS)
        complain("and %td more files could not be used", arrlen(catalog->problems) - MOST_PROBLEMS);
    if (all_exist && !arrlen(catalog->sources))
        complain("no trace in %s. Traces are named *" TRACE_SUFFIX
                 "; `ranktrace run -- COMMAND` makes them, and "
                 "`ranktrace attach` looks at a job that hangs now",
                 count > 1 ? "these paths"
                 : count   ? paths[0]
                           : usual);
    return all_exist && arrlen(catalog->sources);
}

const struct run *choose_run(const struct model *model, const char *id) {
    char *ids = NULL;
    FOR_EACH (run, model->runs) {
        if (id ? equal(run->id, id) : run == arrlast(model->runs))
            return run;
        append(&ids, " %s", run->id);
    }
    complain("there is no run '%s'; these traces hold:%s", id, ids);
    return NULL;
}
