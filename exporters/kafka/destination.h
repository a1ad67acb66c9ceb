/* Where events go and how: a copy of a MESSAGE_SHIPPER_SETTINGS, and librdkafka's form of it. */
#pragma once

#include "exporters/kafka/librdkafka.h"
#include "userspace/base/buffer.h"
#include "userspace/ipc/shipper_calls.h"

/* The audit and the lifecycle log, as enum log_kind numbers them. */
#define TOPIC_COUNT 2

struct destination {
    char *topics[TOPIC_COUNT];
    struct buffer properties;
    int files[MESSAGE_MAX_FDS];
    size_t file_count;
};

/* The properties that the shipper applies itself. */
struct tuning {
    uint64_t patience; /* message.timeout.ms, in nanoseconds */
    uint64_t window_bytes;
    uint64_t window_count;
    uint64_t batch_size;
    bool is_debugging;
};

/* It takes the call's descriptors. NULL without memory. */
struct destination *destination_new(struct message *call);
void destination_free(struct destination *destination);
DEFINE_AUTO(destination, struct destination *, destination_free)

/* The defaults, then the user's properties, then those that the guarantees rest on. */
MUST_CHECK int destination_make_conf(const struct destination *destination, rd_kafka_conf_t **out,
                                     struct tuning *tuning, struct diag *diag);

/*
 * Overwrites each secret in a text of librdkafka's or a broker's, and any eight bytes of one:
 * librdkafka quotes a value from where it went wrong, and cuts a long line short.
 */
void destination_scrub(const struct destination *destination, char *text);
