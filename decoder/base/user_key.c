#include "decoder/base/user_key.h"

#include "decoder/base/callbacks.h"
#include "decoder/base/text.h"

#include <pthread.h>
#include <unistd.h>

static struct key key;
static struct key_file file;
static int error;

static void load(void) {
    error = key_load(&key, &file, file_run_here);
    if (error && getentropy(&key, sizeof key))
        fatal(FATAL_NO_ENTROPY, 0);
}

const struct key *user_key(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return &key;
}

const char *user_key_problem(void) {
    user_key();
    if (!error)
        return NULL;
    if (!file.path[0])
        return error == -ENOENT ? "HOME is not set" : "RANKTRACE_REDACT_KEY is blank";
    if (error == -EILSEQ)
        return format("%s is not plain text; save it as UTF-8", file.path);
    return format("%s: %s", file.path, error == -ENODATA ? "it is empty" : strerror(-error));
}
