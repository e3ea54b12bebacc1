/* `ranktrace export`: a run as a timeline. */
#include "decoder/cli/command.h"
#include "decoder/cli/inputs.h"
#include "decoder/cli/output.h"
#include "decoder/report/perfetto.h"

#include <unistd.h>

static struct { const char *perfetto, *output, *run, *full_history; } given;

static int export_timeline(int count, char **paths) {
    if (!given.perfetto)
        usage_error("name the format: --perfetto");
    if (!given.output && isatty(STDOUT_FILENO))
        usage_error("name a file with -o, such as -o timeline.json");
    output_check(given.output, count, paths);
    uint64_t operations = given.full_history ? WHOLE_HISTORY : RECENT_OPERATIONS;
    const struct verdict *verdict =
        choose_verdict(diagnose_whole(open_traces(count, paths), operations), given.run);
    FILE *out = output_open(given.output);
    report_perfetto(out, verdict);
    output_close(out, true);
    return STATUS_FINE;
}

static const struct command_option options[] = {
    {"--perfetto", "In the Trace Event Format (JSON), for Perfetto", &given.perfetto},
    {"-o, --output FILE", "Write to this file, instead of stdout", &given.output},
    {"--run ID", "This run or restart attempt, instead of the newest", &given.run},
    {"--full-history", "Read all that the files hold, not only their ends", &given.full_history},
    {0}};

const struct command export_command = {
    .name = "export",
    .operands = "[PATH...]",
    .summary = "Write a timeline with a track for each rank and stream",
    .details =
        "Writes each rank's recent operations and waits as a timeline, to be opened at ui.perfetto.dev.\n"
        "Times are those that the hosts saw. Exits with 0, or with 2 (bad usage, nothing readable, or the\n"
        "file not written).\n\n"
        "  ranktrace export --perfetto ranktrace-out -o timeline.json",
    .options = options,
    .run = export_timeline};
