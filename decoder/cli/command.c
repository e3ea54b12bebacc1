#include "decoder/cli/command.h"

#include "common/clock.h"
#include "common/settings.h"
#include "decoder/import/flight/flight.h"
#include "decoder/trace/read/search.h"

#include <getopt.h>
#include <stdio.h>

enum { FIRST_LONG_OPTION = 256, MOST_PROBLEMS = 10 };

static const struct command *running;

char *command_synopsis(const struct command *command) {
    return format("ranktrace %s%s%s%s", command->name, command->options ? " [OPTION...]" : "",
                  *command->operands ? " " : "", command->operands);
}

struct option_names option_names(const struct command_option *option) {
    struct option_names names = {0};
    sscanf(option->usage, "-%1[a-z]", names.letter);
    sscanf(strstr(option->usage, "--"), "--%31s %31s", names.name, names.value);
    return names;
}

int command_help(const struct command *command) {
    printf("usage: %s\n\n%s\n", command_synopsis(command), command->details);
    for (const struct command_option *option = command->options; option && option->usage; option++)
        printf("%s  %-25s %s\n", option == command->options ? "\n" : "", option->usage, option->help);
    return STATUS_FINE;
}

int usage_error(const char *message) {
    complain("%s; see `ranktrace %s%s--help`", message, running ? running->name : "", running ? " " : "");
    return STATUS_USAGE;
}

int command_run(const struct command *command, int count, char **words) {
    struct option *long_options = NULL;
    char *letters = format("%s:h", command->takes_program ? "+" : "");
    const struct command_option *options = command->options;
    for (int i = 0; options && options[i].usage; i++) {
        struct option_names names = option_names(&options[i]);
        struct option option = {
            .name = format("%s", names.name), .has_arg = *names.value != 0, .val = FIRST_LONG_OPTION + i};
        arrput(long_options, option);
        if (*names.letter)
            append(&letters, "%s%s", names.letter, *names.value ? ":" : "");
    }
    arrput(long_options, ((struct option){.name = "help", .val = 'h'}));
    arrput(long_options, (struct option){0});
    running = command;
    for (int found; (found = getopt_long(count, words, letters, long_options, NULL)) != -1;) {
        if (found == 'h')
            return command_help(command);
        const char *word =
            optopt > 0 && optopt < FIRST_LONG_OPTION ? format("-%c", optopt) : words[optind - 1];
        if (found == '?' || found == ':')
            return usage_error(format(found == ':' ? "%s needs a value" : "unknown option %s", word));
        for (int i = 0; options && options[i].usage; i++)
            if (found == FIRST_LONG_OPTION + i || found == *option_names(&options[i]).letter)
                *options[i].given = long_options[i].has_arg ? optarg : "";
    }
    return command->run(count - optind, words + optind);
}

bool seconds_option(const char *name, const char *value, int64_t *ns) {
    uint64_t ms;
    if (!parse_thousandths(value, &ms) || ms > INT64_MAX / 4 / MILLISECOND)
        return usage_error(format("--%s takes a number of seconds, not '%s'", name, value)), false;
    *ns = (int64_t)ms * MILLISECOND;
    return true;
}

void configure_catalog(struct catalog *catalog) {
    catalog->converter = &flight_converter;
    catalog->ring_folder = getenv("RANKTRACE_RING_DIR");
    if (!parse_thousandths(getenv("RANKTRACE_STALL_SECONDS") ?: "", &catalog->stall_ms))
        catalog->stall_ms = 0;
}

bool open_traces(struct catalog *catalog, int count, char **paths) {
    configure_catalog(catalog);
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
    if (all_exist && !arrlen(catalog->processes))
        complain("no trace in %s. Traces are named *" TRACE_SUFFIX
                 "; `ranktrace run -- COMMAND` makes them, and "
                 "`ranktrace attach` looks at a job that hangs now",
                 count > 1 ? "these paths"
                 : count   ? paths[0]
                           : usual);
    return all_exist && arrlen(catalog->processes);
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
