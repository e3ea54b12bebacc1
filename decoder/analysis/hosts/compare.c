#include "decoder/analysis/hosts/compare.h"

#include "common/host/variables.h"

enum { HOSTS_NAMED = 3, VALUES_SHOWN = 4 };

/* The hosts that share one value of a fact. */
struct value_group {
    char *key;
    const char **value;
};

struct name_set {
    char *key;
    bool value;
};

static void add_names(struct name_set **names, const struct profile *hosts) {
    FOR_EACH_PTR (host, hosts)
        FOR_EACH_ENTRY (entry, host->entries)
            if (fact_info(entry->key)->weight)
                shput(*names, entry->key, true);
}

static struct value_group *groups_of(const struct profile *hosts, const char *name) {
    struct value_group *groups = NULL;
    FOR_EACH_PTR (host, hosts) {
        const char *value = comparable_value(host, name);
        if (!value)
            continue;
        const char **sharing = shget(groups, value);
        arrput(sharing, host->name);
        shput(groups, value, sharing);
    }
    return groups;
}

static const char *hosts_text(const char **hosts) {
    return arrlen(hosts) > HOSTS_NAMED ? format("%td hosts", arrlen(hosts)) : joined(hosts, ", ");
}

static const char *groups_text(const char *name, const struct value_group *groups,
                               const struct value_group *except, bool with_hosts) {
    char *text = NULL;
    int shown = 0;
    FOR_EACH_ENTRY (group, groups) {
        if (group == except || shown++ > VALUES_SHOWN)
            continue;
        append(&text, "%s%s", text ? "; " : "",
               shown > VALUES_SHOWN ? "..." : fact_value_text(name, group->key));
        if (with_hosts && shown <= VALUES_SHOWN)
            append(&text, " (%s)", hosts_text(group->value));
    }
    return text;
}

static struct contrast describe(const char *name, const char *good, const char *bad, unsigned topics) {
    const struct fact_info *info = fact_info(name);
    return (struct contrast){.name = name,
                             .label = fact_label(name),
                             .good = good,
                             .bad = bad,
                             .why = info->why,
                             .bears = info->topics & topics,
                             .weight = info->weight};
}

static int by_relevance(const void *left, const void *right) {
    const struct contrast *a = left, *b = right;
    return COMPARE(b->bears, a->bears) ?: COMPARE(b->weight, a->weight) ?: strverscmp(a->name, b->name);
}

static bool same_values(struct value_group *a, struct value_group *b) {
    FOR_EACH_ENTRY (group, a)
        if (shgeti(b, group->key) < 0)
            return false;
    return shlen(a) == shlen(b);
}

/* Withheld values can be compared only if one key made all their digests. *first is NULL at first. */
static bool share_a_key(const struct value_group *groups, const char **first) {
    FOR_EACH_ENTRY (group, groups) {
        if (!value_is_withheld(group->key))
            continue;
        if (*first && (equal(*first, WITHHELD) || strncmp(*first, group->key, WITHHELD_KEY_END) != 0))
            return false;
        *first = group->key;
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
        struct value_group *before = groups_of(good, name), *after = groups_of(bad, name);
        const char *withheld = NULL;
        bool is_comparable =
            !before == !after && share_a_key(before, &withheld) && share_a_key(after, &withheld);
        if (!is_comparable)
            arrput(*uncompared, fact_label(name));
        if (!is_comparable || !before || same_values(before, after))
            continue;
        const char *was = groups_text(name, before, NULL, shlen(before) > 1);
        const char *is = groups_text(name, after, NULL, shlen(after) > 1);
        if (equal(was, is)) { /* sizes that differ too little to show rounded are shown in full */
            was = groups_text("", before, NULL, false);
            is = groups_text("", after, NULL, false);
        }
        arrput(differences, describe(name, was, is, topics));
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
        struct value_group *groups = groups_of(hosts, name), *most = groups;
        FOR_EACH_ENTRY (group, groups)
            most = arrlen(group->value) > arrlen(most->value) ? group : most;
        FOR_EACH_ENTRY (group, groups)
            if (group != most)
                FOR_EACH (host, group->value)
                    arrput(odd, host);
        if (!odd || arrlen(odd) >= arrlen(most->value) || !share_a_key(groups, &withheld))
            continue;
        const char *usual = format("%s (%s)", fact_value_text(name, most->key), hosts_text(most->value));
        arrput(differences, describe(name, usual, groups_text(name, groups, most, true), topics));
        arrlast(differences).odd_hosts = odd;
    }
    SORT(differences, by_relevance);
    return differences;
}

struct host_contrasts host_contrasts(const struct profile *hosts) {
    struct host_contrasts found = {.hosts = arrlenu(hosts), .left = "most hosts", .right = "the others"};
    if (found.hosts != 2) {
        found.contrasts = odd_hosts(hosts, 0);
        return found;
    }
    struct profile *first = NULL, *second = NULL;
    arrput(first, hosts[0]);
    arrput(second, hosts[1]);
    found.left = first->name;
    found.right = second->name;
    found.contrasts = compare_hosts(first, second, 0, &(const char **){NULL});
    return found;
}
