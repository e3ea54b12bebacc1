#include "common/key.h"

#include "common/raw.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium/crypto_shorthash_siphash24.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r\n"

uint64_t key_hash(const struct key *key, const void *data, size_t size) {
    uint64_t hash;
    crypto_shorthash_siphash24((unsigned char *)&hash, data, size, (const unsigned char *)key->halves);
    return hash;
}

int64_t key_fingerprint(const struct key *key) {
    return (int64_t)(key_hash(key, "", 0) >> 32 | 1);
}

/* From the first line, without what an editor may have put around it. */
static int key_from_text(struct key *key, const char *text) {
    if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        text += strlen(BYTE_ORDER_MARK);
    text += strspn(text, BLANKS);
    size_t length = strcspn(text, "\r\n");
    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    *key = (struct key){.halves = {key_hash(&(struct key){.halves = {1}}, text, length),
                                   key_hash(&(struct key){.halves = {2}}, text, length)}};
    return length ? 0 : -ENODATA;
}

static int read_key(struct key *key, struct key_file *file, file_runner *run) {
    long length =
        run(file_read,
            (struct file_request){.path = file->path, .data = file->line, .size = sizeof file->line - 1});
    if (length < 0)
        return (int)length;
    file->line[length] = 0;
    return memchr(file->line, 0, length) ? -EILSEQ : key_from_text(key, file->line); /* as in UTF-16 */
}

/* Under sudo, HOME may still be the user's, who could not write to a folder that root made there. */
static int make_own_folder(struct key_file *file, file_runner *run) {
    char *folder =
        strcpy(file->other_path, file->path); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy) */
    long error = -ENOENT;
    for (char *end = strrchr(folder, '/'); end && error == -ENOENT; end = strrchr(folder, '/')) {
        *end = 0;
        error = run(file_status, (struct file_request){.path = folder, .data = &file->folder});
    }
    if (error)
        return (int)error;
    if (file->folder.st_uid != RAW(geteuid))
        return -EPERM;
    snprintf(folder, sizeof file->other_path, "%.*s", (int)(strrchr(file->path, '/') - file->path),
             file->path);
    return (int)run(file_make_folder, (struct file_request){.path = folder});
}

/* Nodes that share a home all come here at once. The first link wins, and is of a whole file. */
static int create_key(struct key_file *file, file_runner *run) {
    uint64_t words[3] = {0};
    if (RAW(getrandom, words, sizeof words, GRND_NONBLOCK) != sizeof words)
        return -EAGAIN;
    long error = make_own_folder(file, run);
    if (error)
        return (int)error;
    size_t length =
        snprintf(file->line, sizeof file->line, "%016" PRIx64 "%016" PRIx64 "\n", words[0], words[1]);
    snprintf(file->other_path, sizeof file->other_path, "%s.%016" PRIx64, file->path, words[2]);
    error = run(file_write,
                (struct file_request){
                    .path = file->other_path, .data = file->line, .size = length, .flags = FILE_CREATE});
    if (!error)
        error = run(file_link, (struct file_request){.path = file->other_path, .data = file->path});
    if (error != -ETIMEDOUT)
        run(file_remove, (struct file_request){.path = file->other_path});
    return error == -EEXIST ? 0 : (int)error;
}

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

int key_load(struct key *key, struct key_file *file, file_runner *run) {
    const char *text = setting("RANKTRACE_REDACT_KEY");
    const char *config = setting("XDG_CONFIG_HOME"), *home = setting("HOME");
    file->path[0] = 0;
    if (text)
        return key_from_text(key, text);
    if (!config && !home)
        return -ENOENT;
    if (snprintf(file->path, sizeof file->path, "%s%s/ranktrace/redact-key", config ?: home,
                 config ? "" : "/.config") >= (int)sizeof file->path)
        return -ENAMETOOLONG;
    int error = read_key(key, file, run);
    if (error != -ENOENT)
        return error;
    return create_key(file, run) ?: read_key(key, file, run);
}
