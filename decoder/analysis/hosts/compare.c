#include "decoder/analysis/hosts/compare.h"

#include "common/host/variables.h"

enum { HOSTS_NAMED = 3, VALUES_SHOWN = 4 };

/* The hosts that share one value of a fact. */
struct camp {
    char *key;
    const char **value;
};

struct name_set {
    char *key;
    bool value;
};

static void add_names(struct name_set **names, const struct profile *hosts) {
    FOR_EACH_PTR (host, hosts)
        EACH_TRAIT(entry, host)
    if (meaning_of(entry->key)->weight)
        shput(*names, entry->key, true);
}

static struct camp *camps_of(const struct profile *hosts, const char *name) {
    struct camp *camps = NULL;
    FOR_EACH_PTR (host, hosts) {
        const char *value = comparable_value(host, name);
        if (value && shgeti(camps, value) < 0)
            shput(camps, value, NULL);
        if (value) {
            struct camp *camp = shgetp(camps, value);
            arrput(camp->value, host->name);
        }
    }
    return camps;
}

static const char *hosts_text(const char **hosts) {
    if (arrlen(hosts) > HOSTS_NAMED)
        return format("%td hosts", arrlen(hosts));
    char *text = NULL;
    FOR_EACH (host, hosts)
        append(&text, "%s%s", text ? ", " : "", host);
    return text;
}

static const char *camps_text(const char *name, const struct camp *camps, const struct camp *except,
                              bool with_hosts) {
    char *text = NULL;
    int shown = 0;
    FOR_EACH_ENTRY (camp, camps) {
        if (camp == except || shown++ > VALUES_SHOWN)
            continue;
        append(&text, "%s%s", text ? "; " : "",
               shown > VALUES_SHOWN ? "..." : fact_value_text(name, camp->key));
        if (with_hosts && shown <= VALUES_SHOWN)
            append(&text, " (%s)", hosts_text(camp->value));
    }
    return text;
}

static struct contrast describe(const char *name, const char *good, const char *bad, unsigned topics) {
    const struct meaning *meaning = meaning_of(name);
    bool bears = meaning->topics & topics;
    return (struct contrast){name, fact_label(name), good, bad, meaning->why, bears, meaning->weight};
}

/* Sizes that differ too little to show rounded are shown in full. */
static void tell_apart(struct contrast *difference, const struct camp *good, const struct camp *bad) {
    if (!equal(difference->good, difference->bad))
        return;
    difference->good = camps_text("", good, NULL, false);
    difference->bad = camps_text("", bad, NULL, false);
}

static int by_relevance(const void *left, const void *right) {
    const struct contrast *a = left, *b = right;
    return COMPARE(b->bears, a->bears) ?: COMPARE(b->weight, a->weight) ?: strverscmp(a->name, b->name);
}

static bool same_values(struct camp *a, struct camp *b) {
    FOR_EACH_ENTRY (camp, a)
        if (shgeti(b, camp->key) < 0)
            return false;
    return shlen(a) == shlen(b);
}

/* Withheld values can be compared only if one key made all their digests. *first is NULL at first. */
static bool share_a_key(const struct camp *camps, const char **first) {
    FOR_EACH_ENTRY (camp, camps) {
        if (!value_is_withheld(camp->key))
            continue;
        if (*first && (equal(*first, WITHHELD) || strncmp(*first, camp->key, WITHHELD_KEY_END) != 0))
            return false;
        *first = camp->key;
    }
    return true;
}

struct contrast *compare_hosts(const struct profile *good, const struct profile *bad, unsigned topics,
                               const char ***uncompared) {
    struct contrast *differences = NULL;
    struct name_set *names = NULL;
    add_names(&names, good);
    add_names(&names, bad);
    FOR_EACH_ENTRY (entry, names) {
        const char *name = entry->key;
        struct camp *before = camps_of(good, name), *after = camps_of(bad, name);
        const char *withheld = NULL;
        bool is_comparable =
            !before == !after && share_a_key(before, &withheld) && share_a_key(after, &withheld);
        if (!is_comparable)
            arrput(*uncompared, fact_label(name));
        if (!is_comparable || !before || same_values(before, after))
            continue;
        arrput(differences, describe(name, camps_text(name, before, NULL, shlen(before) > 1),
                                     camps_text(name, after, NULL, shlen(after) > 1), topics));
        tell_apart(&arrlast(differences), before, after);
    }
    SORT(differences, by_relevance);
    return differences;
}

struct contrast *odd_hosts(const struct profile *hosts, unsigned topics) {
    struct contrast *differences = NULL;
    struct name_set *names = NULL;
    add_names(&names, hosts);
    FOR_EACH_ENTRY (entry, names) {
        const char *name = entry->key, **odd = NULL, *withheld = NULL;
        struct camp *camps = camps_of(hosts, name), *most = camps;
        FOR_EACH_ENTRY (camp, camps)
            most = arrlen(camp->value) > arrlen(most->value) ? camp : most;
        FOR_EACH_ENTRY (camp, camps)
            FOR_EACH (host, camp == most ? NULL : camp->value)
                arrput(odd, host);
        if (!odd || arrlen(odd) >= arrlen(most->value) || !share_a_key(camps, &withheld))
            continue;
        const char *usual = format("%s (%s)", fact_value_text(name, most->key), hosts_text(most->value));
        arrput(differences, describe(name, usual, camps_text(name, camps, most, true), topics));
        arrlast(differences).odd_hosts = odd;
    }
    SORT(differences, by_relevance);
    return differences;
}
