/* Runs the user's program once, traced into a temporary folder, to learn whether NCCL is seen in it. */
#include "decoder/cli/doctor/examination.h"

#include "decoder/cli/inputs.h"
#include "decoder/trace/read/search.h"

#include <ftw.h>
#include <sys/wait.h>
#include <unistd.h>

#define HANG_SECONDS "60"

struct seen_calls {
    struct profile *profile;
    uint64_t nccl_calls, cuda_calls;
};

static void note_record(void *context, const struct record *record) {
    struct seen_calls *seen = context;
    const struct kind_info *info = kind_info(record->kind);
    seen->nccl_calls += info->library == LIBRARY_NCCL && info->traits & CALL;
    seen->cuda_calls += info->library == LIBRARY_CUDA;
    if (record->kind == KIND_LIBRARY ||
        (record->kind == KIND_HOST_FACT && starts_with(record_text(record, 0), "cuda.runtime.")))
        profile_add_record(seen->profile, record);
}

/* Returns a wait status, or -1. */
static int run_traced(char **command, char *folder, bool keeps_stdout) {
    char *start[] = {"ranktrace", "run", "-o", folder, "--kill-after", HANG_SECONDS, "--"}, **words = NULL;
    for (size_t i = 0; i < COUNT(start); i++)
        arrput(words, start[i]);
    do
        arrput(words, *command);
    while (*command++);
    fflush(NULL);
    int status = -1;
    pid_t pid = fork();
    if (pid == 0) {
        if (!keeps_stdout)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        setenv("RANKTRACE_STALL_SECONDS", HANG_SECONDS, false);
        execv("/proc/self/exe", words);
        _exit(127);
    }
    while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int type __attribute__((unused)), struct FTW *walk __attribute__((unused))) {
    return remove(path);
}

static void judge(struct examination *exam, const struct seen_calls *seen, const char *program, int status) {
    const char *nccl = profile_value(&exam->profile, "nccl.version");
    if (seen->nccl_calls)
        conclude(exam, "tracing", GRADE_OK,
                 nccl ? format("tracing sees NCCL %s in %s, loaded from %s", nccl, program,
                               profile_value(&exam->profile, "nccl.path"))
                      : format("tracing sees NCCL in %s", program),
                 NULL);
    else if (status)
        conclude(exam, "tracing", GRADE_ERROR, format("%s failed before any NCCL call was seen", program),
                 NULL);
    else if (seen->cuda_calls)
        conclude(exam, "tracing", GRADE_ERROR, format("tracing sees CUDA in %s, but no NCCL call", program),
                 "if it did communicate, its NCCL is linked statically: use a build that loads libnccl.so.2, "
                 "such as PyTorch's wheels from PyPI");
    else
        conclude(exam, "tracing", GRADE_ERROR, format("tracing sees neither CUDA nor NCCL in %s", program),
                 "if it used them, it is linked statically or loses LD_PRELOAD, as through ssh, sudo or "
                 "docker: put `ranktrace run` inside that step");
    if (status)
        conclude(exam, "command", GRADE_WARNING,
                 WIFEXITED(status) ? format("%s ended with status %d", program, WEXITSTATUS(status))
                                   : format("%s did not run to its end", program),
                 "`ranktrace run` keeps the traces for `diagnose` and `diff`");
}

void examine_command(struct examination *exam, char **command, bool keeps_stdout) {
    char *folder = format("%s/ranktrace-doctor-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(folder)) {
        conclude(exam, "tracing", GRADE_ERROR, format("cannot make %s: %s", folder, strerror(errno)),
                 "set TMPDIR to a folder that can be written");
        return;
    }
    int status = run_traced(command, folder, keeps_stdout);
    struct catalog *catalog = new_catalog();
    struct seen_calls seen = {.profile = &exam->profile};
    catalog_add_path(catalog, folder);
    FOR_EACH_PTR (source, catalog->processes)
        process_files_read(source, RECENT_OPERATIONS, note_record, &seen);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    judge(exam, &seen, base_name(command[0]), status);
}
