/* All ranks' stacks as one tree, from the outermost frame to where they part and on. */
#include "decoder/report/page/html.h"

enum { MOST_BRANCHES = 6, MOST_IN_ALL = 60, LIBRARY_FRAMES_SHOWN = 2 };

struct branch {
    const struct frame *key;
    struct rank **value;
    size_t first_row;
};

struct tree {
    const struct page *page;
    int branches;
};

static const struct frame *frame_at(const struct page *page, const struct rank *rank, size_t depth) {
    const struct stack *stack = page->verdict->rows[rank->index].stack;
    return stack && depth < stack->count ? stack->frames[stack->count - 1 - depth] : NULL;
}

static int compare_branches(const void *a, const void *b) {
    const struct branch *first = a, *second = b;
    return COMPARE(first->first_row, second->first_row)
               ?: COMPARE(arrlen(second->value), arrlen(first->value));
}

/* An array, by the page's order of rows. Ranks whose stacks end above this depth are in none. */
static struct branch *branches_at(const struct page *page, struct rank **ranks, size_t depth) {
    struct branch *map = NULL, *branches = NULL;
    FOR_EACH (rank, ranks) {
        const struct frame *frame = frame_at(page, rank, depth);
        if (!frame)
            continue;
        if (hmgeti(map, frame) < 0)
            hmputs(map, ((struct branch){.key = frame, .first_row = PTRDIFF_MAX}));
        struct branch *branch = hmgetp(map, frame);
        arrput(branch->value, rank);
        branch->first_row = min64((int64_t)branch->first_row, (int64_t)page->row_of[rank->index]);
    }
    FOR_EACH_ENTRY (branch, map)
        arrput(branches, *branch);
    hmfree(map);
    SORT(branches, compare_branches);
    return branches;
}

static bool all_share(const struct page *page, struct rank **ranks, size_t depth) {
    const struct frame *first = frame_at(page, ranks[0], depth);
    FOR_EACH (rank, ranks)
        if (frame_at(page, rank, depth) != first)
            return false;
    return first;
}

/* Long runs of frames in libraries are folded. */
static void put_frames(const struct page *page, const struct rank *rank, size_t from, size_t to) {
    for (size_t depth = from, end; depth < to; depth = end) {
        bool is_user = frame_at(page, rank, depth)->is_user;
        for (end = depth + 1; end < to && frame_at(page, rank, end)->is_user == is_user;)
            end++;
        bool folds = !is_user && end - depth > LIBRARY_FRAMES_SHOWN;
        if (folds)
            fprintf(page->out,
                    "<details class='place library'><summary>%zu frames in libraries, down to %s</summary>",
                    end - depth, html(frame_place(frame_at(page, rank, end - 1))));
        for (size_t each = depth; each < end; each++)
            fprintf(page->out, "<div class='place%s'>%s</div>", is_user ? "" : " library",
                    html(frame_text(frame_at(page, rank, each))));
        if (folds)
            fputs("</details>", page->out);
    }
}

static const char *branch_class(const struct page *page, const struct branch *branch) {
    FOR_EACH (rank, branch->value)
        if (page->row_of[rank->index] != branch->first_row)
            return "rest";
    return row_class(page, branch->first_row);
}

static void put_branches(struct tree *tree, struct branch *branches, size_t depth) {
    const struct page *page = tree->page;
    fputs("<ul class=tree>", page->out);
    FOR_EACH_PTR (branch, branches) {
        if (branch - branches == MOST_BRANCHES || (tree->branches++ > MOST_IN_ALL && branch > branches)) {
            fprintf(page->out, "<li class='rest note'>and %td more paths",
                    arrlen(branches) - (branch - branches));
            break;
        }
        size_t end = depth + 1;
        while (all_share(page, branch->value, end))
            end++;
        fprintf(page->out, "<li class=%s><div class=who>%s</div>\n", branch_class(page, branch),
                html(ranks_text(branch->value)));
        put_frames(page, branch->value[0], depth, end);
        struct branch *next = branches_at(page, branch->value, end);
        if (next)
            put_branches(tree, next, end);
    }
    fputs("</ul>\n", page->out);
}

void page_stacks(const struct page *page) {
    struct branch *roots = branches_at(page, page->verdict->run->ranks, 0);
    if (!roots)
        return;
    fputs("<h2>Stacks, merged</h2>\n<p class=note>Outermost first. For a rank that waits, the call that it "
          "waits for.</p>\n",
          page->out);
    put_branches(&(struct tree){.page = page}, roots, 0);
}
