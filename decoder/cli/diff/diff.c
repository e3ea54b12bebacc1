/* `ranktrace diff`: loads the two sides. */
#include "decoder/analysis/hosts/run_hosts.h"
#include "decoder/cli/command.h"
#include "decoder/cli/diff/compare.h"
#include "decoder/cli/diff/show.h"
#include "decoder/cli/inputs.h"

#include <sys/stat.h>
#include <unistd.h>

enum { LEAST_HOSTS_FOR_ODD = 3, MOST_CHOICES = 16 };

static struct { const char *json, *all, *full_history; } given;

static bool looks_like_json(const char *path) {
    struct stat status;
    char first = 0;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    bool is_json = file && (ends_with(path, ".json") || (fscanf(file, " %c", &first) == 1 && first == '{'));
    if (file)
        fclose(file);
    return is_json;
}

static struct subject load_snapshot(const char *path) {
    json_error_t error;
    json_t *snapshot = json_load_file(path, 0, &error);
    struct profile profile = {0};
    if (!snapshot || !profile_from_json(&profile, snapshot))
        die("%s is no snapshot from `ranktrace doctor -o`%s", path,
            snapshot ? "" : format(": line %d: %s", error.line, error.text));
    struct subject subject = {.operand = path};
    arrput(subject.hosts, comparable(&profile));
    return subject;
}

static bool is_run(const struct model *model, const char *id) {
    FOR_EACH (run, model->runs)
        if (equal(run->id, id))
            return true;
    return false;
}

static void choose_host(struct subject *subject, const struct model *model, const char *name) {
    char *choices = NULL;
    FOR_EACH_PTR (host, subject->hosts) {
        if (equal(host->name, name)) {
            subject->hosts[0] = *host;
            arrsetlen(subject->hosts, 1);
            subject->host = name;
            return;
        }
        if (host - subject->hosts < MOST_CHOICES)
            append(&choices, " %s", host->name);
    }
    append(&choices, "; runs:");
    FOR_EACH (run, model->runs)
        append(&choices, " %s", run->id);
    die("%s: '%s' is neither a host nor a run. Hosts:%s", subject->operand, name, choices);
}

/* PATH[@RUN][@HOST]. A path that exists is taken whole, whatever it holds. */
static struct subject load_subject(const char *operand) {
    char *path = format("%s", operand);
    const char **choices = NULL; /* the last first */
    while (access(path, F_OK) && arrlen(choices) < 2) {
        char *at = strrchr(path, '@');
        if (!at || strchr(at, '/'))
            break;
        *at = 0;
        arrput(choices, at + 1);
    }
    if (!choices && looks_like_json(path))
        return load_snapshot(path);
    uint64_t operations = given.full_history ? WHOLE_HISTORY : RECENT_OPERATIONS;
    struct diagnosis *diagnosis = diagnose_whole(open_traces(1, &path), operations);
    bool names_run = arrlen(choices) == 2 || (choices && is_run(diagnosis->model, choices[0]));
    const struct verdict *verdict = choose_verdict(diagnosis, names_run ? arrpop(choices) : NULL);
    struct subject subject = {.operand = operand, .verdict = verdict, .hosts = run_hosts(verdict->run)};
    if (arrlen(choices))
        choose_host(&subject, diagnosis->model, choices[0]);
    return subject;
}

static int run_diff(int count, char **operands) {
    if (count < 1 || count > 2)
        usage_error("give GOOD and BAD, or one run's traces");
    struct comparison comparison = {.good = load_subject(operands[0]), .seeks_odd_host = count == 1};
    comparison.bad = count == 2 ? load_subject(operands[1]) : comparison.good;
    if (count == 1 && arrlen(comparison.good.hosts) < LEAST_HOSTS_FOR_ODD)
        usage_error(format("it takes three hosts for one to stand out, and %s has %td. To compare two: "
                           "ranktrace diff PATH@HOST PATH@HOST",
                           operands[0], arrlen(comparison.good.hosts)));
    compare_subjects(&comparison);
    if (given.json)
        comparison_print_json(stdout, &comparison);
    else
        comparison_print(stdout, &comparison, given.all);
    return comparison.changes ? STATUS_FAULT : STATUS_FINE;
}

static const struct command_option options[] = {
    {"--json", "The differences as JSON", &given.json},
    {"--all", "Every difference, not only the first 16", &given.all},
    {"--full-history", "Compare all the calls that the files hold, not only the last", &given.full_history},
    {0}};

const struct command diff_command = {
    .name = "diff",
    .operands = "GOOD [BAD]",
    .summary = "Say what differs between two runs or two hosts",
    .details =
        "Leads with what differs in behaviour: calls, results, transport and timing. Then come the hosts'\n"
        "facts, by their bearing on that. Each side is a folder of traces or a snapshot from `ranktrace\n"
        "doctor -o`. PATH@RUN picks a run other than the newest, and PATH@HOST or PATH@RUN@HOST one host.\n"
        "With one operand it finds the hosts that differ from the rest. Exits with 0 (the same), 1\n"
        "(different) or 2.\n\n"
        "  ranktrace diff works/ hangs/\n"
        "  ranktrace diff ranktrace-out@node-a ranktrace-out@node-b\n"
        "  ranktrace diff ranktrace-out",
    .options = options,
    .run = run_diff};
