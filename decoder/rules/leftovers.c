/* Overdue waits that no other rule accounts for. They must not pass for health. */
#include "decoder/rules/verdict.h"
#include "decoder/rules/words.h"

const struct code code_long_wait = {
    "long-wait", "A rank waits for long, and not for another rank as far as can be seen",
    "The wait has lasted longer than RANKTRACE_STALL_SECONDS, but no traced operation explains it.\n\n"
    "Usual causes:\n"
    "  - A kernel that runs for long or forever, or a GPU that has stopped.\n"
    "  - A collective that is not NCCL's or Gloo's: MPI, NVSHMEM or a custom all-reduce.\n"
    "  - A store that does not answer, or a key that nobody sets.\n"
    "  - A call of PyTorch that has no hook: in a back end such as UCC, or in a newer release. The rank may\n"
    "    well be waiting for another, and the `unseen:` line says what is missing.\n\n"
    "It is a warning unless other ranks wait for this one, every rank waits for a key, or a main thread has\n"
    "been blocked inside PyTorch for the whole time."};
REGISTER(codes, code_long_wait);

static void report(struct verdict *verdict, struct root *root) {
    const struct wait *wait = root->wait;
    const struct rank *rank = wait->process->ranks[0];
    bool is_key = wait->kind == WAIT_KEY;
    struct finding *finding =
        verdict_add(verdict, &code_long_wait, POSSIBLE,
                    is_key ? format("every rank waits for store key '%s', which none has set", wait->text)
                           : format("%s has been in %s for %s, and waits for no other rank that can be seen",
                                    rank_text(rank), wait_name(wait), duration_text(wait_ns(wait))));
    bool holds_others = root->longest != wait && root->longest->process != wait->process;
    finding->severity =
        holds_others || is_key || wait->kind == WAIT_STORE ? SEVERITY_ERROR : SEVERITY_WARNING;
    if (!is_key)
        arrput(finding->suspects, (struct rank *)rank);
    finding_say(finding, "%s (%s): %s", rank_text(rank), process_place(wait->process), wait_evidence(wait));
    if (wait->kind == WAIT_WORK)
        finding->cause = "One of its kernels runs for long or forever, or its GPU has stopped.";
    if (is_key) {
        finding->cause = "The key was set under another name or in another store, or the call was skipped.";
        finding_advise(finding,
                       "find the line that should set the key, and check that both sides name it alike");
    }
    finding_explains(finding, root);
}

static void mention_background(struct verdict *verdict) {
    FOR_EACH (rank, verdict->run->ranks)
        FOR_EACH_PTR (wait, rank->process ? rank->process->waits : NULL)
            if (wait->is_background && wait->kind == WAIT_WORK && wait_ns(wait) >= rank->process->stall_ns) {
                verdict_add(verdict, &code_long_wait, CERTAIN,
                            format("%s has had an operation pending for %s, while its others went on",
                                   rank_text(rank), duration_text(wait_ns(wait))))
                    ->severity = SEVERITY_NOTE;
                return;
            }
}

static void apply(struct verdict *verdict) {
    mention_background(verdict);
    FOR_EACH_PTR (root, verdict->graph.roots)
        if (!root->explained && root->overdue && root->wait && root->wait->kind != WAIT_UNSEEN &&
            !verdict_has_error(verdict)) {
            report(verdict, root);
            return;
        }
}

static const struct rule leftovers = {ORDER_LEFTOVERS, apply};
REGISTER(rules, leftovers);
