#include "decoder/import/attach/ras_parse.h"

#include "common/hash.h"

#include <jansson.h>

static int64_t number_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) && json_integer_value(value) >= 0 ? json_integer_value(value) : UNKNOWN;
}

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "";
}

static struct ras_member member_from(const json_t *comm, const json_t *rank, enum ras_state state) {
    uint64_t hash = hash_text(hash_text(0, text_at(comm, "hash")), text_at(comm, "secondary_hash"));
    struct ras_member_fields fields = {.comm_hash = (int64_t)hash,
                                       .rank = number_at(rank, "rank"),
                                       .size = number_at(comm, "size"),
                                       .state = state,
                                       .pid = number_at(rank, "pid")};
    const char *host = format("%s", text_at(rank, "host"));
    return (struct ras_member){.fields = fields, .host = host, .operation = "", .is_whole = true};
}

static void note_count(struct ras_member *member, const char *operation, int64_t launched, int64_t most) {
    member->progress = hash_mix(hash_text(member->progress, operation), launched);
    if (launched < 0 || most - launched <= member->fields.behind)
        return;
    member->fields.launched = launched;
    member->fields.behind = most - launched;
    member->operation = format("%s", operation);
}

static void parse_communicator(struct ras_member **members, const json_t *comm) {
    json_t *most = json_object(), *rank, *count;
    const char *operation;
    size_t index;
    json_array_foreach(json_object_get(comm, "ranks"), index, rank) {
        json_object_foreach (json_object_get(rank, "collective_counts"), operation, count) {
            if (json_integer_value(count) > number_at(most, operation))
                json_object_set(most, operation, count);
        }
    }
    json_array_foreach(json_object_get(comm, "ranks"), index, rank) {
        struct ras_member member = member_from(comm, rank, RAS_ANSWERS);
        json_object_foreach (json_object_get(rank, "collective_counts"), operation, count)
            note_count(&member, operation, json_integer_value(count), number_at(most, operation));
        arrput(*members, member);
    }
    json_array_foreach(json_object_get(comm, "missing_ranks"), index, rank)
        arrput(*members, member_from(comm, rank, RAS_MISSING));
    json_decref(most);
}

/* The text has a section for each communicator in trouble, and in it a list for each count that differs. */
struct text_parser {
    struct ras_member *members;
    uint64_t hash;
    bool lists_missing;
    char operation[32];  /* "" outside a list of counts */
    int64_t count, most; /* the count that the line at hand is about, and the list's highest */
    int64_t size;        /* the ranks in the list so far */
    ptrdiff_t list_start;
};

static void end_list(struct text_parser *parser) {
    for (ptrdiff_t i = parser->list_start; *parser->operation && i < arrlen(parser->members); i++) {
        struct ras_member *member = &parser->members[i];
        member->fields.size = parser->size;
        note_count(member, parser->operation, member->fields.launched, parser->most);
    }
    *parser = (struct text_parser){
        .members = parser->members, .hash = parser->hash, .list_start = arrlen(parser->members)};
}

static void parse_line(struct text_parser *parser, const char *line) {
    char word[64];
    int rank, ranks = 1, pid;
    const char *launched = strstr(line, " launched "), *owner = strstr(line, "managed by process ");
    if (*line == '#' || !*line || starts_with(line, "  Communicator ranks"))
        end_list(parser);
    if (sscanf(line, "#%*d-%*d (%16" SCNx64 ") %63s", &parser->hash, word) == 2)
        parser->lists_missing = equal(word, "INCOMPLETE");
    if (strstr(line, " operation counts"))
        sscanf(line, "  Communicator ranks have different %31s", parser->operation);
    if (launched) {
        sscanf(line, " %9d ranks", &ranks);
        parser->count = (int64_t)(proc_number(launched, "up to operation ") & INT64_MAX);
        parser->most = max64(parser->most, parser->count);
        parser->size += ranks;
    }
    if (!(*parser->operation || parser->lists_missing) || !owner || sscanf(line, " Rank %9d", &rank) != 1 ||
        sscanf(owner, "managed by process %9d on node %63s", &pid, word) != 2)
        return;
    struct ras_member_fields fields = {
        .comm_hash = (int64_t)parser->hash, .rank = rank, .size = UNKNOWN, .pid = pid};
    fields.launched = parser->count;
    fields.state = parser->lists_missing ? RAS_MISSING : RAS_ANSWERS;
    APPEND(parser->members, .fields = fields, .host = format("%s", word), .operation = "");
}

struct ras_member *ras_parse(char *answer) {
    struct text_parser parser = {0};
    json_t *root = json_loads(answer, JSON_DISABLE_EOF_CHECK, NULL), *comm;
    size_t index;
    json_array_foreach(json_object_get(root, "communicators"), index, comm)
        parse_communicator(&parser.members, comm);
    while (!root && answer)
        parse_line(&parser, strsep(&answer, "\n"));
    end_list(&parser);
    json_decref(root);
    return parser.members;
}
