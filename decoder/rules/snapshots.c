/* The verdict from snapshots without history: who waits, who does not, and who stands elsewhere. */
#include "decoder/rules/snapshots.h"

#include "common/hash.h"
#include "decoder/rules/words.h"

#include <errno.h>
#include <inttypes.h>

static const struct code odd_rank = {
    "odd-rank", "In snapshots, a few ranks stand elsewhere than the rest",
    "`ranktrace attach` found the suspects at another line than most ranks, or doing something else. That "
    "is\n"
    "where to look first, but it is no proof: ranks may rightly run different code, and a snapshot does not\n"
    "show which operation a rank waits for.\n\n"
    "Usual causes:\n"
    "  - A collective or a barrier under `if rank == 0`.\n"
    "  - Uneven data, so that one rank has left the loop.\n\n"
    "Start the job under `ranktrace run` to have each call compared."};
static const struct code no_odd_rank = {
    "no-odd-rank", "In snapshots, no rank stands out",
    "`ranktrace attach` found no rank that differs from the rest. Without history, these look alike:\n"
    "  - The ranks made different calls, or called in different orders, from the same line.\n"
    "  - A link or a GPU has stopped.\n"
    "  - The rank at fault is on a host that has no snapshot, or has died.\n"
    "  - The job is healthy, and spends most of its time at this line.\n\n"
    "Take snapshots on every host, and start the job under `ranktrace run` next time."};
REGISTER(codes, odd_rank);
REGISTER(codes, no_odd_rank);

enum { MOST_DETAILED = 2 };

struct survey {
    struct verdict *verdict;
    struct stance *stances;
    struct rank **by_kind[STANCE_UNREAD + 1];
    int64_t span_ns;     /* between the snapshots */
    bool has_ras, moved; /* by RAS */
};

static struct stance *stance_for(const struct survey *survey, const struct rank *rank) {
    FOR_EACH_PTR (stance, survey->stances)
        if (stance->rank == rank)
            return stance;
    return NULL;
}

static void show_rank(struct survey *survey, const struct stance *stance) {
    struct verdict *verdict = survey->verdict;
    struct process *process = stance->rank->process;
    struct row *row = &verdict->rows[stance->rank->index];
    *row = (struct row){stance->activity.text, stance->activity.stack};
    if (stance->kind == STANCE_STOPPED)
        row->text = "stopped, by a signal such as SIGSTOP or by a debugger";
    if (stance->kind != STANCE_WAITS)
        return;
    row->text = format(stance->waits_for_gpu ? "waiting for the GPU in %s" : "waiting in %s", stance->call);
    const struct sample *sample = snapshot_thread(&process->snapshot, stance->thread);
    verdict->graph.waiting[stance->rank->index].wait =
        NEW(struct wait, WAIT_FOREIGN, process, KIND_THREAD, stance->thread,
            sample->thread.python_site ?: sample->thread.native_site, process->earlier_snapshot.ns,
            process->snapshot.ns, .text = stance->call);
}

static const struct code *code_named(const char *name) {
    REGISTERED (const struct code, code, codes)
        if (equal((*code)->name, name))
            return *code;
    return &odd_rank;
}

static struct finding *add_guess(struct survey *survey, const struct code *code, struct rank **suspects,
                                 const char *summary) {
    struct finding *finding = verdict_add(survey->verdict, code, suspects ? POSSIBLE : CERTAIN, summary);
    finding->severity = SEVERITY_WARNING;
    finding->suspects = suspects;
    return finding;
}

static void describe_suspects(const struct survey *survey, struct finding *finding) {
    for (ptrdiff_t i = 0; i < min64(arrlen(finding->suspects), MOST_DETAILED); i++) {
        const struct stance *stance = stance_for(survey, finding->suspects[i]);
        const struct process *process = stance->rank->process;
        const struct stack *stack = stance->activity.stack;
        finding_say(finding, "%s (%s) %s", rank_text(stance->rank), process_place(process),
                    stance->kind == STANCE_STOPPED ? "is stopped" : stance->activity.detail ?: "is alive");
        if (stance->lag)
            finding_say(finding, "%s", lag_text(rank_text(stance->rank), stance->lag));
        FOR_EACH (line, children_trouble(process))
            finding_say(finding, "%s", line);
        if (!i && stance->kind == STANCE_STOPPED)
            finding_advise(finding, "on %s, let it go on: kill -CONT %d", shell_word(process->identity.host),
                           process->identity.pid);
        else if (!i && stack && stack->user->is_user)
            finding_advise(finding, "look at %s", frame_place(stack->user));
    }
}

static bool all_are(const struct survey *survey, struct rank **ranks, bool (*test)(const struct stance *)) {
    bool *is_among = allocate(arrlenu(survey->verdict->run->ranks), sizeof *is_among), holds = arrlen(ranks);
    FOR_EACH (rank, ranks)
        is_among[rank->index] = true;
    FOR_EACH_PTR (stance, survey->stances)
        holds &= !is_among[stance->rank->index] || test(stance);
    release(is_among);
    return holds;
}

static bool is_still(const struct stance *stance) {
    return stance->is_still;
}

static bool is_stuck(const struct stance *stance) {
    return stance->is_still || stance->lag || stance->kind == STANCE_STOPPED;
}

/* A rank in MPI may wait for another, and one that waits for input may be a server's rank without requests.
 */
static bool is_plainly_elsewhere(const struct stance *stance) {
    return stance->kind == STANCE_STOPPED ||
           (stance->activity.doing != DOING_FOREIGN && stance->activity.doing != DOING_INPUT);
}

/* Two equal snapshots of a healthy job can be chance, so an error needs proof that nothing moved in between.
 */
static void report_absence(struct survey *survey, struct rank **suspects) {
    struct rank **waiters = survey->by_kind[STANCE_WAITS];
    const char *who = ranks_text(suspects);
    bool is_stopped = stance_for(survey, suspects[0])->kind == STANCE_STOPPED;
    struct finding *finding = add_guess(
        survey, code_named("rank-absent"), suspects,
        is_stopped ? format("%s %s stopped", who, for_ranks(suspects, "is", "are"))
        : waiters  ? format("%s %s not reached what %s %s in", who, for_ranks(suspects, "has", "have"),
                            ranks_text(waiters), for_ranks(waiters, "waits", "wait"))
                   : format("%s %s not launched a collective that others have", who,
                            for_ranks(suspects, "has", "have")));
    describe_suspects(survey, finding);
    bool stands = all_are(survey, suspects, is_stuck) || all_are(survey, waiters, is_still);
    if (!stands || !all_are(survey, suspects, is_plainly_elsewhere)) {
        finding->cause =
            stands
                ? format("%s waits for input or inside another library, which may be as it should be.", who)
                : format("%s is slow or in a loop. Nothing shows whether the job still moves.", who);
        return;
    }
    finding->severity = SEVERITY_ERROR;
    finding->certainty = survey->verdict->coverage.missing || (!waiters && !is_stopped) ? POSSIBLE : LIKELY;
    finding->waited_ns = survey->span_ns;
    finding->waited_longer = true;
    finding->cause =
        format(is_stopped ? "%s was stopped from outside. The other ranks are only waiting."
                          : "%s is held up by something outside the collectives, or is only slow. "
                            "The other ranks are only waiting.",
               who);
}

/* Those outside the one place where more than half of the ranks are; NULL if there is no such place. */
static struct rank **odd_ranks(const struct survey *survey, size_t *places) {
    struct {
        uint64_t key;
        struct rank **value;
    } *camps = NULL;
    FOR_EACH_PTR (stance, survey->stances) {
        const struct row *row = &survey->verdict->rows[stance->rank->index];
        uint64_t key =
            row->stack && row->stack->user->is_user ? row->stack->user_hash : hash_text(0, row->text);
        struct rank **camp = hmget(camps, key);
        arrput(camp, stance->rank);
        hmput(camps, key, camp);
    }
    struct rank **odd = NULL;
    bool has_majority = false;
    FOR_EACH_ENTRY (camp, camps)
        if (2 * arrlen(camp->value) > arrlen(survey->stances))
            has_majority = true;
        else
            FOR_EACH (rank, camp->value)
                arrput(odd, rank);
    *places = hmlenu(camps);
    return has_majority ? odd : NULL;
}

static void report_likeness(struct survey *survey) {
    size_t places;
    struct rank **odd = odd_ranks(survey, &places);
    if (odd) {
        struct finding *finding = add_guess(survey, &odd_rank, odd,
                                            format("%s %s elsewhere than the other ranks", ranks_text(odd),
                                                   for_ranks(odd, "stands", "stand")));
        describe_suspects(survey, finding);
        if (survey->by_kind[STANCE_WAITS])
            finding->cause = "The ranks took different paths, and wait for each other in different calls.";
        return;
    }
    bool all_wait = arrlen(survey->by_kind[STANCE_WAITS]) == arrlen(survey->stances);
    struct finding *finding =
        add_guess(survey, &no_odd_rank, NULL,
                  !all_wait     ? "no rank that was seen stands out"
                  : places == 1 ? "every rank that was seen waits, at the same line"
                                : "every rank that was seen waits, and none stands out");
    if (all_wait)
        finding_say(
            finding, "%s",
            survey->verdict->coverage.missing
                ? "they may wait for a rank that has died, or that is on another host"
                : "calls that differ, a deadlock, a broken link and a long kernel all look like this");
}

static void report_movement(struct survey *survey) {
    struct rank **standing = NULL;
    FOR_EACH_PTR (stance, survey->stances)
        if (stance->kind == STANCE_STOPPED || (stance->kind == STANCE_WAITS && stance->is_still))
            arrput(standing, stance->rank);
    struct finding *finding = add_guess(
        survey, &no_odd_rank, NULL,
        standing ? format("some ranks moved between the snapshots, but not %s", ranks_text(standing))
                 : "the ranks moved between the snapshots");
    finding->severity = standing ? SEVERITY_WARNING : SEVERITY_NOTE;
}

/* RAS also knows of members on other hosts, and of those that have died. */
static void add_strangers(const struct survey *survey, struct finding *finding) {
    int shown = 0;
    FOR_EACH_PTR (stance, survey->stances)
        FOR_EACH_FACT (fact, stance->rank->process, KIND_RAS_MEMBER) {
            const struct ras_member_fields *member = FACT(ras_member, fact);
            if (!member->is_own && survey->verdict->coverage.missing && shown++ < MOST_DETAILED)
                finding_say(
                    finding, "%s",
                    lag_text(format("process %" PRId64 " on %s", member->pid, record_text(&fact->record, 0)),
                             fact));
        }
}

static const char *refusal_text(const struct attached_fields *attached) {
    return format("%s, since ptrace was refused (%s)",
                  attached->memory_error ? "stacks" : "some native stacks",
                  strerror((int)(attached->memory_error ?: attached->ptrace_error)));
}

static const char *refusal_advice(const struct attached_fields *attached) {
    if (attached->ptrace_scope >= 3)
        return "kernel.yama.ptrace_scope is 3, which forbids reading stacks until the host restarts";
    if (attached->ptrace_scope)
        return "for stacks: sudo ranktrace attach PID..., or first: sudo sysctl kernel.yama.ptrace_scope=0";
    return "for stacks: quit any debugger, run this as root, or start the container with --cap-add "
           "SYS_PTRACE";
}

static void say_limits(const struct survey *survey, struct finding *finding) {
    struct coverage *coverage = &survey->verdict->coverage;
    const struct attached_fields *refused = NULL;
    FOR_EACH_PTR (stance, survey->stances) {
        const struct attached_fields *attached =
            FACT(attached, process_fact(stance->rank->process, KIND_ATTACHED));
        if (attached->memory_error || (attached->ptrace_error && !refused))
            refused = attached;
    }
    if (!survey->has_ras)
        arrput(coverage->blind_spots,
               "counts of collectives: no RAS service (NCCL 2.24 and later) gave them");
    if (refused)
        arrins(coverage->blind_spots, 0, refusal_text(refused));
    arrins(
        coverage->blind_spots, 0,
        "history: which operations were called, with what, and how long ago. There are only two snapshots");
    if (refused)
        finding_advise(finding, "%s", refusal_advice(refused));
    if (coverage->missing)
        finding_advise(
            finding,
            "on every host: ranktrace attach -o DIR; then, with all their files: ranktrace diagnose DIR");
    finding_advise(finding, "next time, record the history: ranktrace run -- COMMAND");
}

static struct rank **absent_ranks(const struct survey *survey) {
    struct rank **lagging = NULL;
    if (survey->by_kind[STANCE_STOPPED] && arrlen(survey->by_kind[STANCE_STOPPED]) < arrlen(survey->stances))
        return survey->by_kind[STANCE_STOPPED];
    if (!survey->by_kind[STANCE_WAITS] && !survey->by_kind[STANCE_UNREAD])
        return NULL;
    FOR_EACH_PTR (stance, survey->stances)
        if (stance->lag && (stance->kind == STANCE_ELSEWHERE || stance->kind == STANCE_UNREAD))
            arrput(lagging, stance->rank);
    return lagging ?: survey->by_kind[STANCE_WAITS] ? survey->by_kind[STANCE_ELSEWHERE] : NULL;
}

static void apply(struct verdict *verdict) {
    struct survey survey = {verdict, stances_find(verdict->run), .span_ns = NEVER};
    if (!survey.stances || arrlen(survey.stances) < verdict->coverage.ranks_seen)
        return;
    FOR_EACH_PTR (stance, survey.stances) {
        const struct process *process = stance->rank->process;
        arrput(survey.by_kind[stance->kind], stance->rank);
        survey.span_ns = min64(survey.span_ns, max64(process->snapshot.ns - process->earlier_snapshot.ns, 1));
        FOR_EACH_FACT (fact, process, KIND_RAS_ANSWER) {
            survey.has_ras |= !FACT(ras_answer, fact)->error;
            survey.moved |= FACT(ras_answer, fact)->moved;
        }
        show_rank(&survey, stance);
    }
    /* One rank may well keep moving while the others hang. */
    bool moves = survey.moved || 2 * arrlen(survey.by_kind[STANCE_MOVES]) > arrlen(survey.stances);
    if (moves)
        report_movement(&survey);
    else if (absent_ranks(&survey))
        report_absence(&survey, absent_ranks(&survey));
    else
        report_likeness(&survey);
    struct finding *finding = arrlast(verdict->findings);
    verdict->is_undecided = finding->severity != SEVERITY_NOTE;
    add_strangers(&survey, finding);
    say_limits(&survey, finding);
}

static const struct rule snapshots = {ORDER_LEFTOVERS + 1, apply};
REGISTER(rules, snapshots);
