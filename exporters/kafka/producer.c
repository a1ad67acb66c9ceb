#include "exporters/kafka/producer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "userspace/base/text.h"

/* 2.6.1. Those before it send their nonce twice, which Kafka 4 takes for a wrong password. */
#define FIRST_WITH_SOUND_SCRAM 0x02060100

#define LAST_REPORTS_PATIENCE_MS 500

DEFINE_AUTO(producer, struct producer *, producer_free)

static void on_report(rd_kafka_t *client, const rd_kafka_message_t *message, void *context)
{
    const struct producer_listener *listener = &((struct producer *)context)->listener;

    listener->on_report(listener->context, message->_private, message->err);
}

static void on_error(rd_kafka_t *client, int error, const char *reason, void *context)
{
    struct producer *producer = context;
    struct diag told;

    producer->is_dying |= error == RD_KAFKA_RESP_ERR__FATAL;
    diag_set(&told, "%s", reason);
    destination_scrub(producer->destination, told.text);
    if (error == RD_KAFKA_RESP_ERR__AUTHENTICATION && strstr(reason, "SCRAM") &&
        rdkafka.version() < FIRST_WITH_SOUND_SCRAM)
        diag_append(&told,
                    "; Kafka 4 refuses any SCRAM login from a librdkafka as old as this one: "
                    "install 2.6.1 or later, or use PLAIN over TLS or a client certificate");
    producer->listener.on_error(producer->listener.context, error, told.text);
}

/* On librdkafka's threads. Failures come to on_error() as well, which says each only once. */
static void on_log(const rd_kafka_t *client, int level, const char *facility, const char *line)
{
    const struct producer *producer = rdkafka.opaque(client);
    struct diag told;

    if (!producer->tuning.is_debugging)
        return;

    diag_set(&told, "%s", line);
    destination_scrub(producer->destination, told.text);
    say("librdkafka: %s %s", facility, told.text);
}

/* Takes `conf`. */
static int start_client(struct producer *producer, rd_kafka_conf_t *conf, struct diag *diag)
{
    char problem[DIAG_SIZE / 2];

    rdkafka.conf_set_opaque(conf, producer);
    rdkafka.conf_set_dr_msg_cb(conf, on_report);
    rdkafka.conf_set_error_cb(conf, on_error);
    rdkafka.conf_set_log_cb(conf, on_log);

    producer->client = rdkafka.new(RD_KAFKA_PRODUCER, conf, problem, sizeof(problem));
    if (producer->client)
        return 0;

    rdkafka.conf_destroy(conf);
    destination_scrub(producer->destination, problem);
    return diag_fail(diag, -EINVAL, "librdkafka refuses the properties: %s", problem);
}

int producer_check(const struct destination *destination, struct diag *diag)
{
    struct producer producer = {destination};
    rd_kafka_conf_t *conf = NULL;

    int err = destination_make_conf(destination, &conf, &producer.tuning, diag);
    if (err < 0)
        return err;

    producer.tuning.is_debugging = false;
    rdkafka.conf_set(conf, "bootstrap.servers", NULL, NULL, 0);
    err = start_client(&producer, conf, diag);
    if (err == 0)
        rdkafka.destroy(producer.client);
    return err;
}

static void limit_batches(rd_kafka_conf_t *conf, struct tuning *tuning, uint64_t limit)
{
    char text[sizeof("18446744073709551615")];

    if (limit >= tuning->batch_size)
        return;

    tuning->batch_size = limit;
    snprintf(text, sizeof(text), "%" PRIu64, limit);
    rdkafka.conf_set(conf, "batch.size", text, NULL, 0);
}

int producer_new(const struct destination *destination, uint64_t batch_limit,
                 const struct producer_listener *listener, struct producer **out, struct diag *diag)
{
    static const uint64_t ring = 1;
    rd_kafka_conf_t *conf = NULL;

    AUTO(producer) struct producer *producer = calloc(1, sizeof(*producer));
    if (!producer)
        return diag_error(diag, -ENOMEM, "cannot make a producer");

    producer->destination = destination;
    producer->listener = *listener;
    int err = destination_make_conf(destination, &conf, &producer->tuning, diag);
    if (err < 0)
        return err;

    limit_batches(conf, &producer->tuning, batch_limit);
    err = start_client(producer, conf, diag);
    if (err < 0)
        return err;

    rd_kafka_queue_t *reports = rdkafka.queue_get_main(producer->client);
    rdkafka.queue_io_event_enable(reports, listener->bell, &ring, sizeof(ring));
    rdkafka.queue_destroy(reports);

    for (size_t i = 0; i < TOPIC_COUNT; i++) {
        producer->topics[i] = rdkafka.topic_new(producer->client, destination->topics[i], NULL);
        if (!producer->topics[i])
            return diag_fail(diag, -EINVAL, "librdkafka refuses the topic %s: %s",
                             destination->topics[i], rdkafka.err2str(rdkafka.last_error()));
    }

    *out = MOVE(producer);
    return 0;
}

void producer_free(struct producer *producer)
{
    for (size_t i = 0; i < TOPIC_COUNT; i++) {
        if (producer->topics[i])
            rdkafka.topic_destroy(producer->topics[i]);
    }
    if (producer->client)
        rdkafka.destroy(producer->client);
    free(producer);
}

rd_kafka_resp_err_t producer_send(struct producer *producer, size_t topic, struct slice key,
                                  struct slice text, void *ticket)
{
    int result = rdkafka.produce(producer->topics[topic], RD_KAFKA_PARTITION_UA, 0,
                                 (void *)text.data, text.size, key.data, key.size, ticket);

    return result == 0 ? RD_KAFKA_RESP_ERR_NO_ERROR : rdkafka.last_error();
}

void producer_serve(struct producer *producer)
{
    while (rdkafka.poll(producer->client, 0) > 0)
        continue;

    /* A fatal error can overtake the report that says which event was refused, and why. */
    if (producer->is_dying)
        rdkafka.flush(producer->client, LAST_REPORTS_PATIENCE_MS);
    producer->is_dying = false;
}

bool producer_find_cluster(struct producer *producer, struct buffer *id)
{
    char *text = rdkafka.clusterid(producer->client, 0);
    if (!text)
        return false;

    buffer_append(id, slice_of(text));
    rdkafka.mem_free(producer->client, text);
    return true;
}
