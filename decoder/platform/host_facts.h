/* What each host fact means: how to show it, whether to compare it, and which symptoms it may explain. */
#pragma once

#include <stdbool.h>

/* The parts of a machine that a symptom points to. */
enum topic {
    TOPIC_P2P = 1,
    TOPIC_SHM = 2,
    TOPIC_SOCKETS = 4,
    TOPIC_IB = 8,
    TOPIC_GPU = 16,
    TOPIC_SPEED = 32,
    TOPIC_MEMORY = 64,
    TOPIC_NETWORK = TOPIC_SOCKETS | TOPIC_IB,
    TOPIC_TRANSPORTS = TOPIC_P2P | TOPIC_SHM | TOPIC_NETWORK,
};

struct fact_info {
    const char *pattern; /* of the fact's name */
    int weight;          /* from 1 to 9: how often a difference is the cause. 0: it always differs */
    unsigned topics;
    const char *label; /* or NULL for the name itself */
    const char *why;   /* or NULL */
    bool is_bytes;
};

const struct fact_info *fact_info(const char *name); /* never NULL */
const char *fact_label(const char *name);
const char *fact_value_text(const char *name, const char *value);

/* The topics that a transport (enum transport) depends on. */
unsigned transport_topics(int transport);
