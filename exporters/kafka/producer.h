/* One librdkafka producer. Its messages never expire, and none is sent after one that failed. */
#pragma once

#include "exporters/kafka/destination.h"

/* Both are called from producer_serve() alone. */
struct producer_listener {
    void (*on_report)(void *context, void *ticket, rd_kafka_resp_err_t outcome);
    void (*on_error)(void *context, rd_kafka_resp_err_t error, const char *text);
    void *context;
    int bell; /* an eventfd that is rung when there is something to serve */
};

struct producer {
    const struct destination *destination;
    struct producer_listener listener;
    struct tuning tuning;
    rd_kafka_t *client;
    rd_kafka_topic_t *topics[TOPIC_COUNT];
    bool is_dying; /* it sends nothing more, and may have reports to come */
};

/* Its batches are no larger than `batch_limit`. The destination must outlast it. */
MUST_CHECK int producer_new(const struct destination *destination, uint64_t batch_limit,
                            const struct producer_listener *listener, struct producer **out,
                            struct diag *diag);

/* What it has not reported may or may not have reached a broker. */
void producer_free(struct producer *producer);

/* Would librdkafka make one? It contacts no broker. */
MUST_CHECK int producer_check(const struct destination *destination, struct diag *diag);

/* The text must last until its report, or until the producer is freed. */
rd_kafka_resp_err_t producer_send(struct producer *producer, size_t topic, struct slice key,
                                  struct slice text, void *ticket);

void producer_serve(struct producer *producer);

/* Appends the cluster's id. False until a broker has given it. */
bool producer_find_cluster(struct producer *producer, struct buffer *id);
