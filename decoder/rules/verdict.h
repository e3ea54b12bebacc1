/* Findings, and the rules that make them. docs/architecture.md says how to add one. */
#pragma once

#include "decoder/rules/graph.h"

/* REGISTER(codes, ...) one beside the rule that gives it. */
struct code {
    const char *name, *meaning;
    const char *page; /* for `ranktrace explain` */
};

enum severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE };
enum certainty { CERTAIN, LIKELY, POSSIBLE };

/* Texts may hold anything from a trace: reports make them printable. */
struct finding {
    const struct code *code;
    enum severity severity;
    enum certainty certainty;
    const char *summary;             /* stands alone, in lower case and without a full stop */
    const char *cause;               /* a guess at why, in whole sentences; or NULL */
    const char **evidence, **advice; /* arrays of lines */
    const char **table;              /* lines that are laid out already, and shown as they are */
    struct rank **suspects;
    struct process **processes; /* suspects that are no ranks, such as a launcher */
    int64_t waited_ns;          /* if the job hung: for how long */
    bool waited_longer;         /* `waited_ns` is only the part that was watched */
    int64_t at_ns;              /* shared time of the cause, where it has one; else 0 */
    bool is_failure;            /* a death or an error, which makes the state `failed` even if ranks wait */
    bool withdrawn;             /* a later rule found it to be a consequence */
    int order;                  /* findings are sorted by severity, then by this; it starts as the rule's */
};

enum state { STATE_OK, STATE_RUNNING, STATE_HUNG, STATE_FAILED, STATE_UNKNOWN };

/* A rank's row in a report. Ranks whose rows are equal share one. */
struct row {
    const char *text;          /* reads well for one rank and for many: "waiting in ...", "asleep" */
    const struct stack *stack; /* or NULL */
};

struct verdict {
    const struct model *model;
    const struct run *run;
    struct graph graph;
    struct finding **findings; /* the root cause first */
    struct row *rows;          /* by rank->index. A rule may fill one in; the rest are filled in last. */
    enum state state;
    bool is_undecided; /* set by a rule: evidence of this kind cannot show that the job is well */
    struct coverage {
        int64_t ranks_expected, ranks_seen, records_lost;
        struct rank **missing;
        const char **blind_spots;
    } coverage;
    int rule_order;
};

/* REGISTER(rules, ...). Rules run by rising order, and each sees the findings of those before it. */
struct rule {
    enum {
        ORDER_DUPLICATE_GPU = 100,
        ORDER_MISMATCH = 200,
        ORDER_FAILURE = 300,
        ORDER_DEADLOCK = 400,
        ORDER_ABSENCE = 500,
        ORDER_STALL = 600,
        ORDER_LEFTOVERS = 700,
    } order;
    void (*apply)(struct verdict *verdict);
};

struct verdict *verdict_reach(const struct model *model, const struct run *run);

struct finding *verdict_add(struct verdict *verdict, const struct code *code, enum certainty certainty,
                            const char *summary);
bool verdict_has_error(const struct verdict *verdict);
void finding_say(struct finding *finding, const char *pattern, ...) PRINTF_LIKE(2);    /* adds evidence */
void finding_advise(struct finding *finding, const char *pattern, ...) PRINTF_LIKE(2); /* adds advice */

/* Marks the root as explained, and takes over how long the job has hung. */
void finding_explains(struct finding *finding, struct root *root);

const char *state_name(enum state state);
const char *severity_name(enum severity severity);
const char *certainty_name(enum certainty certainty);

extern const struct code code_long_wait;

/* coverage.c */
void coverage_find(struct verdict *verdict);
bool run_communicates(const struct run *run);

/* Whether the launcher used several hosts, and the traces of all but one are missing. */
bool run_lacks_other_hosts(const struct run *run);
