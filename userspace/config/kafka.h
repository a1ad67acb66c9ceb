/* The key `kafka`. Secrets and files are only named here: they are read when they are needed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define KAFKA_MAX_PROPERTIES 128

enum kafka_origin {
    KAFKA_WRITTEN,
    KAFKA_FROM_FILE,
    KAFKA_FROM_VARIABLE,
    KAFKA_IS_PATH, /* of a file that librdkafka reads */
};

struct kafka_property {
    const char *name;
    const char *text; /* the value, the path or the variable's name */
    enum kafka_origin origin;
    bool is_secret;
};

struct kafka_settings {
    const char *audit_topic;
    const char *lifecycle_topic;
    struct kafka_property properties[KAFKA_MAX_PROPERTIES];
    size_t property_count;
};

/* NULL if it is not given. */
const struct kafka_property *kafka_find_property(const struct kafka_settings *kafka,
                                                 const char *name);
