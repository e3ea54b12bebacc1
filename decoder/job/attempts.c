#include "decoder/job/attempts.h"

#include "common/hash.h"
#include "decoder/job/launchers.h"
#include "decoder/job/programs.h"

/* A world, in a forest of those that belong together. */
struct node {
    struct world *world;
    struct node *parent;   /* NULL in a root */
    bool is_superseded;    /* the same world was started again after it */
    int64_t ended_ns;      /* in a root: of the whole tree */
    struct world **worlds; /* in a root, at the end */
};

static struct node *root_of(struct node *node) {
    while (node->parent) {
        node->parent = node->parent->parent ?: node->parent;
        node = node->parent;
    }
    return node;
}

static void unite(struct node *a, struct node *b) {
    a = root_of(a);
    b = root_of(b);
    if (a != b) {
        b->parent = a;
        a->ended_ns = max64(a->ended_ns, b->ended_ns);
    }
}

/* Rank by rank, since a task's next program may begin while the last one's slower ranks finish. */
static bool follows(const struct world *later, const struct world *earlier) {
    if (earlier->ended_ns < later->started_ns)
        return true;
    FOR_EACH (process, earlier->processes)
        if (!process_exited_cleanly(process))
            return false;
    FOR_EACH (rank, later->ranks) {
        const struct rank *before = world_rank(earlier, rank->number);
        if (rank->process && !(before && before->process && process_precedes(before->process, rank->process)))
            return false;
    }
    return true;
}

/* A world that has been started again is an earlier attempt, even if another lived on beside it. One with a
 * bridge is not, since the others may have gone on without it. */
static void find_superseded(struct node *nodes) {
    struct table latest = {0};
    FOR_EACH_PTR (node, nodes) {
        const struct process *first = node->world->processes[0];
        uint64_t key = hash_text(hash_mix(launch_key(first), node->world->size), process_program_name(first));
        struct node *before = table_pointer(&latest, key);
        if (before && !before->world->bridged && follows(node->world, before->world))
            before->is_superseded = true;
        table_point(&latest, key, node);
    }
    table_free(&latest);
}

static void join_under(struct table *latest, uint64_t launcher, struct node *node, bool spans_hosts) {
    uint64_t key = hash_mix(launcher, node->is_superseded);
    struct node *other = table_pointer(latest, key);
    table_point(latest, key, node);
    if (!other || other == node || root_of(other)->ended_ns < node->world->started_ns)
        return;
    bool is_alone = root_of(other)->ended_ns == other->world->ended_ns;
    if (!(is_alone && follows(node->world, other->world)) &&
        !(spans_hosts && differ_in_attempt(other->world->processes[0], node->world->processes[0])))
        unite(other, node);
}

static void join_nodes(struct node *nodes) {
    struct table by_world = {0}, latest = {0};
    find_superseded(nodes);
    FOR_EACH_PTR (node, nodes)
        table_point(&by_world, (uintptr_t)node->world, node);
    FOR_EACH_PTR (node, nodes)
        FOR_EACH (other, node->world->bridged)
            unite(node, table_pointer(&by_world, (uintptr_t)other));
    FOR_EACH_PTR (node, nodes) {
        FOR_EACH (process, node->world->processes)
            join_under(&latest, (uintptr_t)process_eldest(process), node, false);
        uint64_t launch = task_launch_key(node->world->processes[0]);
        if (launch)
            join_under(&latest, launch, node, true);
    }
    table_free(&by_world);
    table_free(&latest);
}

struct world ***attempts_find(struct world **worlds) {
    struct node *nodes = NULL, **roots = NULL;
    struct world ***attempts = NULL;
    FOR_EACH (world, worlds)
        APPEND(nodes, .world = world, .ended_ns = world->ended_ns);
    if (arrlen(nodes) > 1)
        join_nodes(nodes);
    FOR_EACH_PTR (node, nodes) {
        struct node *root = root_of(node);
        if (!root->worlds)
            arrput(roots, root);
        arrput(root->worlds, node->world);
    }
    FOR_EACH (root, roots)
        arrput(attempts, root->worlds);
    arrfree(nodes);
    return attempts;
}
