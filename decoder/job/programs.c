#include "decoder/job/programs.h"

static bool is_top_level(const char *function) {
    return equal(function, "<module>");
}

static const char *script_of_traceback(const struct process *process) {
    const struct fact *outermost = NULL;
    FOR_EACH_FACT (fact, process, KIND_TRACEBACK)
        if (is_top_level(fact_text(fact, 1)) &&
            (!outermost || FACT(traceback, fact)->index > FACT(traceback, outermost)->index))
            outermost = fact;
    return outermost ? fact_text(outermost, 0) : NULL;
}

/* The shortest stack is the least likely to have lost its outer frames. */
const char *process_script(const struct process *process) {
    const char *script = NULL;
    size_t shortest = SIZE_MAX;
    FOR_EACH (stack, process->sites)
        for (size_t i = stack && stack->count < shortest ? stack->count : 0; i--;)
            if (stack->frames[i]->language == LANGUAGE_PYTHON && is_top_level(stack->frames[i]->function)) {
                script = stack->frames[i]->file;
                shortest = stack->count;
                break;
            }
    return script ?: script_of_traceback(process);
}

const char *process_program_name(const struct process *process) {
    const char *script = process_script(process);
    if (!script || *script == '<') /* `python -c`, as multiprocessing starts its workers */
        return process_program(process);
    if (!ends_with(script, "/__main__.py"))
        return base_name(script);
    return base_name(format("%.*s", (int)(base_name(script) - script - 1), script));
}

bool run_same_program(const struct process *a, const struct process *b) {
    const char *first = process_script(a), *second = process_script(b);
    if (first && second)
        return equal(base_name(first), base_name(second));
    return equal(process_program(a), process_program(b));
}
