#include "decoder/cli/one_run.h"
#include "decoder/cli/output.h"
#include "decoder/report/markdown.h"
#include "decoder/report/page/page.h"

#include <unistd.h>

static struct { const char *markdown, *output, *run; } given;

static int write_report(int count, char **paths) {
    if (!given.output && !given.markdown && isatty(STDOUT_FILENO))
        return usage_error("name a file for the page with -o, such as -o report.html; or give --markdown");
    if (!output_is_free(given.output, count, paths))
        return STATUS_USAGE;
    const struct verdict *verdict = read_verdict(count, paths, given.run, 0, false);
    return verdict
               ? write_output(given.output ?: "-", given.markdown ? report_markdown : report_page, verdict)
               : STATUS_USAGE;
}

static const struct command_option options[] = {
    {"-o, --output FILE", "Write to this file, instead of stdout", &given.output},
    {"--markdown", "Under 100 lines to paste into a bug report, instead of a page", &given.markdown},
    {"--run ID", "This run or restart attempt, instead of the newest", &given.run},
    {0}};

const struct command report_command = {
    .name = "report",
    .operands = "[PATH...]",
    .summary = "Write the verdict and its pictures as one web page",
    .details =
        "Writes one HTML file that needs no network: the verdict, ranks by operation, who waits for whom,\n"
        "merged stacks, the last operations and how the hosts differ. Exits with 0 whatever the verdict,\n"
        "or with 2 (bad usage, nothing readable, or the file not written).\n\n"
        "  ranktrace report ranktrace-out -o report.html\n"
        "  ranktrace report --markdown ranktrace-out",
    .options = options,
    .run = write_report};
