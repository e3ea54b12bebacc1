#include "decoder/redact/key.h"

#include "common/writer.h"
#include "decoder/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

static uint64_t rotate(uint64_t word, int bits) {
    return word << bits | word >> (64 - bits);
}

static void stir(uint64_t *v, int rounds) {
    while (rounds--) {
        v[0] += v[1], v[1] = rotate(v[1], 13) ^ v[0], v[0] = rotate(v[0], 32);
        v[2] += v[3], v[3] = rotate(v[3], 16) ^ v[2];
        v[0] += v[3], v[3] = rotate(v[3], 21) ^ v[0];
        v[2] += v[1], v[1] = rotate(v[1], 17) ^ v[2], v[2] = rotate(v[2], 32);
    }
}

uint64_t key_hash(const struct key *key, const void *data, size_t size) {
    uint64_t v[] = {key->halves[0] ^ 0x736f6d6570736575, key->halves[1] ^ 0x646f72616e646f6d,
                    key->halves[0] ^ 0x6c7967656e657261, key->halves[1] ^ 0x7465646279746573};
    for (size_t at = 0; at <= size; at += sizeof(uint64_t)) {
        uint64_t word = size - at < sizeof word ? (uint64_t)size << 56 : 0;
        memcpy(&word, (const char *)data + at, least((int64_t)(size - at), sizeof word));
        v[3] ^= word;
        stir(v, 2);
        v[0] ^= word;
    }
    v[2] ^= 0xff;
    stir(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

struct key key_from_text(const char *text) {
    return (struct key){
        {key_hash(&(struct key){{1}}, text, strlen(text)), key_hash(&(struct key){{2}}, text, strlen(text))}};
}

int64_t key_fingerprint(const struct key *key) {
    return (int64_t)(key_hash(key, "", 0) >> 32 | 1);
}

static char *random_text(void) {
    uint64_t words[2];
    if (getentropy(words, sizeof words)) {
        complain("cannot make a key for --redact: %s", strerror(errno));
        exit(2);
    }
    return format("%016" PRIx64 "%016" PRIx64, words[0], words[1]);
}

/* NULL, with errno set, unless the file has a first line. */
static char *read_line(const char *path) {
    char line[1024] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    int length = fgets(line, sizeof line, file) ? (int)strcspn(line, "\r\n") : 0;
    fclose(file);
    errno = ENODATA;
    return length ? format("%.*s", length, line) : NULL;
}

/* Nodes that share a home all come here at once. The first link wins, and is of a whole file. */
static char *create_and_read(const char *folder, const char *path) {
    char *partial = format("%s.XXXXXX", path);
    make_directories(folder);
    int fd = mkstemp(partial);
    if (fd < 0)
        return NULL;
    bool written = dprintf(fd, "%s\n", random_text()) > 0;
    bool exists = close(fd) == 0 && written && (link(partial, path) == 0 || errno == EEXIST);
    int error = errno;
    unlink(partial);
    errno = error;
    return exists ? read_line(path) : NULL;
}

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

struct key key_find(void) {
    const char *text = setting("RANKTRACE_REDACT_KEY"), *settings = setting("XDG_CONFIG_HOME");
    if (text)
        return key_from_text(text);
    const char *folder = settings          ? format("%s/ranktrace", settings)
                         : setting("HOME") ? format("%s/.config/ranktrace", setting("HOME"))
                                           : NULL;
    const char *path = folder ? format("%s/redact-key", folder) : NULL;
    if (path && !(text = read_line(path)) && errno == ENOENT)
        text = create_and_read(folder, path);
    if (!text)
        complain(
            "cannot keep a key (%s), so this pack's names will match no other's: set RANKTRACE_REDACT_KEY",
            path ? format("%s: %s", path, strerror(errno)) : "HOME is not set");
    return key_from_text(text ?: random_text());
}
