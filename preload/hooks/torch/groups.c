/* A group is made in parts: the ProcessGroup, a back end for each kind of device, and perhaps a communicator.
 * Their order differs between releases and between new_group and split_group, but one thread makes them all,
 * with one rank and size, and then names the group. */
#include "preload/hooks/torch/groups.h"

#include "preload/hooks/torch/call.h"
#include "preload/hooks/torch/coverage.h"
#include "preload/interpose/objects.h"
#include "preload/observe/sites.h"
#include "preload/observe/snapshot.h"
#include "preload/observe/variables.h"

enum { MOST_PARTS = sizeof thread.new_group.parts / sizeof *thread.new_group.parts };

int64_t torch_record_group(const void *object, enum library library, int rank, int size, const void *caller) {
    struct new_group *group = &thread.new_group;
    variables_record();
    torch_record_coverage();
    record_fact(KIND_TORCH_GROUP,
                FIELDS(group, .group = (int64_t)object, .backend = library, .rank = rank, .size = size,
                       .site = site_here(caller)),
                NULL);
    /* Some are never named, such as a back end that a program makes by itself. */
    if (group->names_given || group->part_count == MOST_PARTS || group->parts[0].rank != rank ||
        group->parts[0].size != size) {
        group->part_count = group->names_given = 0;
        group->has_backend = false;
    }
    group->parts[group->part_count++] =
        (struct group_part){.id = (int64_t)object, .rank = rank, .size = size};
    group->has_backend |= library != LIBRARY_TORCH;
    return (int64_t)object;
}

void torch_note_creation(struct comm *comm, const void *caller) {
    if (thread.torch.awaits_id)
        torch_end_call();
    thread.torch.awaits_id = false;
    bool is_pytorchs = name_begins(basename(objects_path(caller) ?: ""), "libtorch");
    thread.new_group.comm = is_pytorchs && !thread.torch.group ? comm : NULL;
    thread.new_group.comm_id = comm ? comm->id : 0;
}

/* The nccl2 back end splits a communicator before it makes the back end that holds it. */
static void adopt_comm(struct new_group *group) {
    const struct group_part *part = &group->parts[group->part_count - 1];
    const struct comm *comm = group->comm;
    if (comm && comm->live_id == group->comm_id && comm->rank == part->rank && comm->size == part->size &&
        !comm->collectives.now.seq)
        record_fact(KIND_COMM_GROUP, FIELDS(comm_group, .comm = comm->id, .group = part->id), NULL);
    group->comm = NULL;
}

static void record_name(unsigned kind, const char *text) {
    struct new_group *group = &thread.new_group;
    unsigned name = kind == KIND_GROUP_NAME ? 1 : 2;
    if (!group->part_count || group->names_given & name) /* then it is for a group that was not seen */
        return;
    adopt_comm(group);
    if (!group->has_backend && !group->names_given) {
        record_fact(KIND_NOTICE, FIELDS(notice, .notice = NOTICE_UNKNOWN_BACKEND), NULL);
        snapshot_steadily();
    }
    group->names_given |= name;
    for (unsigned i = 0; i < group->part_count; i++)
        record_fact(kind, FIELDS(group_call, .group = group->parts[i].id), TEXTS(text));
}

static void *set_name(torch_function *real, struct arguments *arguments, const void *caller UNUSED) {
    record_name(KIND_GROUP_NAME, first_word(arguments->at[1]));
    return torch_call(real, arguments, thread.torch, false);
}

static void *set_purpose(torch_function *real, struct arguments *arguments, const void *caller UNUSED) {
    record_name(KIND_GROUP_PURPOSE, first_word(arguments->at[1]));
    return torch_call(real, arguments, thread.torch, false);
}

/* (this, store, rank, size, ...). It gives the rank and the size whatever the back end is. */
static void *new_group(torch_function *real, struct arguments *arguments, const void *caller) {
    torch_record_group(arguments->at[0], LIBRARY_TORCH, int_argument(arguments, 2),
                       int_argument(arguments, 3), caller);
    return torch_call(real, arguments, thread.torch, false);
}

#define PROCESS_GROUP "_ZN4c10d12ProcessGroup"
TORCH_HOOK(GROUP, group, PROCESS_GROUP "C1E" STORE_POINTER "ii", new_group)
TORCH_HOOK(GROUP, group_old, PROCESS_GROUP "C1ERK" STORE_POINTER "iiNS2_INS0_7OptionsENS5_ISA_EEEE",
           new_group)
STRING_HOOKS(GROUP_NAME, set_name, PROCESS_GROUP "12setGroupNameERK", "", set_name)
STRING_HOOKS(GROUP_PURPOSE, set_purpose, PROCESS_GROUP "12setGroupDescERK", "", set_purpose)
