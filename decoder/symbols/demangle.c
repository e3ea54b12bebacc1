#include "decoder/symbols/demangle.h"

#include "decoder/base/text.h"

#include <dlfcn.h>
#include <pthread.h>

enum { CUT_LENGTH = 255 }; /* where the library cuts names */

static char *(*cxa_demangle)(const char *name, char *buffer, size_t *length, int *status);

static void load_demangler(void) {
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
    if (library)
        cxa_demangle = dlsym(library, "__cxa_demangle");
}

/* The caller frees the result. NULL if the name cannot be demangled. */
static char *demangle_fully(const char *raw) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!starts_with(raw, "_Z")) /* __cxa_demangle would take a function named "f" for a float */
        return NULL;
    pthread_once(&once, load_demangler);
    /* Without a symbol version, or a suffix such as ".cold". */
    char *name = cxa_demangle ? strndup(raw, strcspn(raw, "@.")) : NULL;
    if (!name)
        return NULL;
    int status;
    char *text = cxa_demangle(name, NULL, NULL, &status);
    /* A name that was cut among its parameters still demangles up to the E that ends its qualified name. */
    if (strlen(name) == CUT_LENGTH)
        for (char *end = name + CUT_LENGTH - 1; !text && end > name; end--)
            if (end[-1] == 'E') {
                *end = '\0';
                text = cxa_demangle(name, NULL, NULL, &status);
            }
    free(name);
    return text;
}

static void drop_parameters(char *text) {
    char *at = strrchr(text, ')');
    /* Only qualifiers may follow the list; "(anonymous namespace)::x" has none. */
    if (!at || at[1 + strspn(at + 1, " &abcdefghijklmnopqrstuvwxyz")] != '\0')
        return;
    for (int depth = 0; at > text; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth == 0) {
            *at = '\0';
            return;
        }
    }
}

/* Function templates, and only they, are spelled with their return type. */
static const char *skip_return_type(const char *text) {
    const char *name = text;
    int brackets = 0, angles = 0;
    if (!text[0] || text[strlen(text) - 1] != '>')
        return text;
    for (const char *at = text; *at; at++) {
        brackets += (strchr("({[", *at) != NULL) - (strchr(")}]", *at) != NULL);
        if (brackets > 0)
            continue;
        if (angles == 0 && (at == text || at[-1] == ':' || at[-1] == ' ') && strncmp(at, "operator", 8) == 0)
            break;
        angles += (*at == '<') - (*at == '>');
        if (angles == 0 && *at == ' ' && strncmp(at, " const::", 8) != 0)
            name = at + 1;
    }
    return name;
}

char *demangle(const char *raw) {
    char *text = demangle_fully(raw);
    if (text)
        drop_parameters(text);
    char *name = format("%.*s", CUT_LENGTH, text ? skip_return_type(text) : raw);
    free(text);
    return name;
}
