#include "decoder/cli/command.h"
#include "decoder/cli/environment.h"
#include "decoder/report/details.h"
#include "decoder/report/json.h"
#include "decoder/report/text.h"

static struct { const char *json, *all, *stacks, *run, *full_history; } given;

static int status_of(const struct verdict *verdict) {
    return verdict_has_error(verdict)        ? STATUS_FAULT
           : verdict->state == STATE_UNKNOWN ? STATUS_UNKNOWN
                                             : STATUS_FINE;
}

static int diagnose_traces(int count, char **paths) {
    struct catalog catalog = {0};
    if (!open_traces(&catalog, count, paths))
        return STATUS_USAGE;
    struct diagnosis *diagnosis = diagnose_here(
        (struct inputs){.catalog = &catalog, .depth = verdict_depth(&catalog, given.full_history)});
    const struct run *wanted = choose_run(diagnosis->model, given.run);
    if (!wanted)
        return STATUS_USAGE;
    const struct verdict *verdict = diagnosis_verdict(diagnosis, wanted),
                         **all = diagnosis_verdicts(diagnosis);
    if (given.json)
        return report_print_json(stdout, verdict, all), status_of(verdict);
    report_text(stdout, verdict, all);
    if (given.all)
        report_processes(stdout, verdict);
    if (given.stacks)
        report_stacks(stdout, verdict);
    return status_of(verdict);
}

static const struct command_option options[] = {
    {"--json", "The verdict as JSON", &given.json},
    {"--all", "Add a row for each process", &given.all},
    {"--stacks", "Add whole Python and native stacks, merged over ranks", &given.stacks},
    {"--run ID", "This run or restart attempt, instead of the newest", &given.run},
    {"--full-history", "Read all that the files hold, not only their ends", &given.full_history},
    {0}};

const struct command diagnose_command = {
    .name = "diagnose",
    .operands = "[PATH...]",
    .summary = "Say where each rank is stuck, who is at fault, and why",
    .details =
        "Reads trace folders or files, of a job that runs or has ended. Without a PATH it reads\n"
        "$RANKTRACE_DIR, or ./ranktrace-out. Exits with 0 (nothing wrong), 1 (an error was found), 2 (bad\n"
        "usage, or nothing readable) or 3 (not enough evidence).\n\n"
        "  ranktrace diagnose\n"
        "  ranktrace diagnose --json node-a/ranktrace-out node-b/ranktrace-out",
    .options = options,
    .run = diagnose_traces};
