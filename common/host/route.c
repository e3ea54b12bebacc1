#include "common/host/route.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool skip(const char **at, const char *text) {
    bool found = !strncmp(*at, text, strlen(text));
    if (found)
        *at += strlen(text);
    return found;
}

/* RANK[DEVICE] */
static bool parse_end(const char **at, int *rank) {
    size_t digits = strspn(*at, "0123456789");
    const char *bracket = strchr(*at, ']');
    if (!digits || digits > 9 || (*at)[digits] != '[' || !bracket)
        return false;
    *rank = (int)strtol(*at, NULL, 10);
    *at = bracket + 1;
    return true;
}

static enum transport transport_of(const char *text) {
    static const struct {
        const char *prefix;
        enum transport transport;
    } rows[] = {{"P2P/", TRANSPORT_P2P},
                {"SHM/", TRANSPORT_SHM},
                {"NET/Socket/", TRANSPORT_SOCKET},
                {"NET/IB", TRANSPORT_IB},
                {"NET/", TRANSPORT_PLUGIN}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (skip(&text, rows[i].prefix))
            return rows[i].transport;
    return 0;
}

bool route_parse(const char *line, struct route *route) {
    const char *at = strstr(line, "Channel ");
    int from, to;
    if (!at || !skip(&at, "Channel "))
        return false;
    at += strspn(at, "0123456789/");
    if (!skip(&at, " : ") || !parse_end(&at, &from) || !skip(&at, " -> ") || !parse_end(&at, &to))
        return false;
    bool receives = skip(&at, " [receive]");
    skip(&at, " [send]");
    if (!skip(&at, " via "))
        return false;
    *route = (struct route){.rank = receives ? to : from,
                            .peer = receives ? from : to,
                            .receives = receives,
                            .transport = transport_of(at)};
    snprintf(route->text, sizeof route->text, "%.*s", (int)strcspn(at, "\n"), at);
    return route->transport;
}
