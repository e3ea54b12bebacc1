/* The verdict for scripts. Keys are only ever added. */
#include "decoder/base/json.h"
#include "decoder/report/report.h"
#include "decoder/rules/words.h"

#include <math.h>
#include <sys/wait.h>

enum { SCHEMA = 1 };

static json_t *json_lines(const char **lines) {
    json_t *array = json_array();
    FOR_EACH (line, lines)
        json_array_append_new(array, json_text(line));
    return array;
}

static json_t *json_known(int64_t number) {
    return number == UNKNOWN ? json_null() : json_integer(number);
}

static json_t *json_numbers(struct rank **ranks) {
    int *numbers = NULL;
    FOR_EACH (rank, ranks)
        if (rank->number != UNKNOWN)
            arrput(numbers, rank->number);
    sort_unique(numbers);
    json_t *array = json_array();
    FOR_EACH (number, numbers)
        json_array_append_new(array, json_integer(number));
    return array;
}

static json_t *json_suspect_processes(const struct finding *finding) {
    json_t *ids = json_object(), *array = json_array(), *value;
    const char *id;
    FOR_EACH (rank, finding->suspects)
        if (rank->process)
            json_object_set_new(ids, rank->process->id, json_true());
    FOR_EACH (process, finding->processes)
        json_object_set_new(ids, process->id, json_true());
    json_object_foreach (ids, id, value)
        json_array_append_new(array, json_string(id));
    json_decref(ids);
    return array;
}

static json_t *json_finding(const struct finding *finding) {
    json_t *evidence = json_lines(finding->evidence);
    FOR_EACH (line, finding->table)
        json_array_append_new(evidence, json_text(line));
    return json_pack("{ss ss ss so so so so so so}", "code", finding->code->name, "severity",
                     severity_name(finding->severity), "certainty", certainty_name(finding->certainty),
                     "suspects", json_numbers(finding->suspects), "processes",
                     json_suspect_processes(finding), "summary", json_text(finding->summary), "cause",
                     json_text(finding->cause), "evidence", evidence, "advice", json_lines(finding->advice));
}

static json_t *json_site(const struct stack *stack) {
    return json_text(!stack               ? NULL
                     : *stack->user->file ? format("%s:%d", base_name(stack->user->file), stack->user->line)
                                          : frame_place(stack->user));
}

static json_t *json_peer(const struct op *op) {
    bool guessed = false;
    const struct rank *peer =
        op && is_pairwise(op->operation) ? comm_rank(op->member->comm, op->peer, &guessed) : NULL;
    return json_known(peer && !guessed ? peer->number : UNKNOWN);
}

static json_t *json_waiting(const struct waiting *waiting) {
    if (!waiting->wait)
        return json_null();
    const struct op *op = waiting->op;
    const struct comm *comm = waiting->wait->member ? waiting->wait->member->comm : NULL;
    return json_pack(
        "{so sb so so so so so sf so}", "op", json_text(op ? op_kind_name(op) : wait_name(waiting->wait)),
        "barrier", op && op->flags & OP_IS_BARRIER, "comm",
        json_text(op     ? op->member->comm->name
                  : comm ? comm->name
                         : NULL),
        "seq", json_known(op && op->seq ? op->seq : UNKNOWN), "last_seq",
        json_known(waiting->last_op && op_position(waiting->last_op).from == op_position(op).from &&
                           op_position(waiting->last_op).to == op_position(op).to
                       ? waiting->last_op->seq
                       : UNKNOWN),
        "peer", json_peer(op), "site", json_site(waiting_stack(waiting)), "seconds",
        round((double)wait_ns(waiting->wait) / MILLISECOND) / 1000, "evidence",
        json_text(wait_evidence(waiting->wait)));
}

static json_t *json_rank(const struct verdict *verdict, const struct rank *rank) {
    const struct row *row = &verdict->rows[rank->index];
    return json_pack("{so ss ss sI so so so}", "rank", json_known(rank->number), "world", rank->world->id,
                     "process", rank->process->id, "operations", (json_int_t)rank_operations(rank),
                     "waiting_in", json_waiting(&verdict->graph.waiting[rank->index]), "doing",
                     json_text(row->text), "site", json_site(row->stack));
}

static json_t *json_process(const struct process *process) {
    int status = process->end.status;
    return json_pack("{ss so si ss so so}", "id", process->id, "host", json_text(process->identity.host),
                     "pid", process->identity.pid, "role", role_name(process->role), "exit_status",
                     json_known(process->end.known && WIFEXITED(status) ? WEXITSTATUS(status) : UNKNOWN),
                     "signal",
                     json_known(process->end.known && WIFSIGNALED(status) ? WTERMSIG(status) : UNKNOWN));
}

static json_t *json_run(const struct verdict *verdict) {
    const struct finding *first = verdict_has_error(verdict) ? verdict->findings[0] : NULL;
    return json_pack("{ss ss so so}", "id", verdict->run->id, "state", state_name(verdict->state), "code",
                     json_text(first ? first->code->name : NULL), "summary",
                     json_text(first ? first->summary : NULL));
}

json_t *report_json_outline(const struct verdict *verdict, struct verdict **all) {
    const struct coverage *coverage = &verdict->coverage;
    json_t *findings = json_array(), *runs = json_array();
    FOR_EACH (finding, verdict->findings)
        json_array_append_new(findings, json_finding(finding));
    FOR_EACH (other, all)
        json_array_append_new(runs, json_run(other));
    if (!all)
        json_array_append_new(runs, json_run(verdict));
    return json_pack("{si ss ss so so so so s{sI sI so sI so}}", "schema", SCHEMA, "state",
                     state_name(verdict->state), "run", verdict->run->id, "findings", findings, "runs", runs,
                     "processes", json_array(), "ranks", json_array(), "coverage", "ranks_expected",
                     (json_int_t)coverage->ranks_expected, "ranks_seen", (json_int_t)coverage->ranks_seen,
                     "ranks_missing", json_numbers(coverage->missing), "records_lost",
                     (json_int_t)coverage->records_lost, "blind_spots", json_lines(coverage->blind_spots));
}

json_t *report_json(const struct verdict *verdict, struct verdict **all) {
    json_t *report = report_json_outline(verdict, all);
    FOR_EACH (process, verdict->run->processes)
        json_array_append_new(json_object_get(report, "processes"), json_process(process));
    FOR_EACH (rank, verdict->run->ranks)
        if (rank->process)
            json_array_append_new(json_object_get(report, "ranks"), json_rank(verdict, rank));
    return report;
}

struct indented {
    FILE *out;
    const char *line_start;
};

static int put_indented(const char *text, size_t size, void *context) {
    const struct indented *to = context;
    if (size == 1 && *text == '\n') /* Jansson gives a line's end alone, and escapes those in strings */
        fputs(to->line_start, to->out);
    else
        fwrite(text, 1, size, to->out);
    return 0;
}

static void put_value(FILE *out, const char *line_start, const json_t *value) {
    json_dump_callback(value, put_indented, &(struct indented){out, line_start},
                       JSON_INDENT(2) | JSON_REAL_PRECISION(12) | JSON_ENCODE_ANY);
}

static void put_element(FILE *out, size_t *count, json_t *element) {
    fputs((*count)++ ? ",\n    " : "[\n    ", out);
    put_value(out, "\n    ", element);
    json_decref(element);
}

void report_print_json(FILE *out, const struct verdict *verdict, struct verdict **all) {
    json_t *outline = report_json_outline(verdict, all), *value;
    const char *key, *before = "{";
    json_object_foreach (outline, key, value) {
        size_t elements = 0;
        fprintf(out, "%s\n  \"%s\": ", before, key);
        FOR_EACH (process, equal(key, "processes") ? verdict->run->processes : NULL)
            put_element(out, &elements, json_process(process));
        FOR_EACH (rank, equal(key, "ranks") ? verdict->run->ranks : NULL)
            if (rank->process)
                put_element(out, &elements, json_rank(verdict, rank));
        if (elements)
            fputs("\n  ]", out);
        else
            put_value(out, "\n  ", value);
        before = ",";
    }
    fputs("\n}\n", out);
    json_decref(outline);
}
