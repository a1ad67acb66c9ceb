#include "exporters/kafka/reports.h"

#include <sys/param.h>

#include "userspace/base/clock.h"
#include "userspace/base/text.h"
#include "userspace/ipc/tally.h"

#define FIRST_BACKOFF (250 * NANOSECONDS_PER_MILLISECOND)
#define LONGEST_BACKOFF (30 * NANOSECONDS_PER_SECOND)
#define LONGEST_PAUSE (5 * NANOSECONDS_PER_SECOND)
#define BATCH_DIVISOR 4

static bool is_missing_topic(rd_kafka_resp_err_t error)
{
    return error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
           error == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
}

static bool is_about_topic(rd_kafka_resp_err_t error)
{
    return is_missing_topic(error) || error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
           error == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION;
}

/* It fell with the producer, through no fault of its own. */
static bool is_bystander(rd_kafka_resp_err_t error)
{
    return error == RD_KAFKA_RESP_ERR__PURGE_QUEUE || error == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT ||
           error == RD_KAFKA_RESP_ERR__FATAL;
}

static bool is_about_size(rd_kafka_resp_err_t error)
{
    return error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
           error == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
}

/* False if nothing smaller could be sent. */
static bool note_oversize(struct shipper *shipper, const struct parcel *parcel)
{
    struct oversize *oversize = &shipper->oversizes[parcel->lane->topic];

    if (parcel->is_stand_in && parcel->size >= shipper->tuning.batch_size)
        return false;

    oversize->count++;
    oversize->bytes += parcel->size;
    if (!parcel->is_stand_in)
        parcel->lane->suspect_size = MAX(parcel->lane->suspect_size, parcel->size);
    return true;
}

/* A broker refuses a whole batch, so only an event that went alone is surely to blame. */
static bool blame_lane(const struct shipper *shipper, struct lane *lane)
{
    size_t size = lane->suspect_size;

    lane->suspect_size = 0;
    if (size == 0 ||
        (shipper->oversizes[lane->topic].count > 1 && size < shipper->tuning.batch_size))
        return false;

    lane->refused_size = MIN(lane->refused_size ?: SIZE_MAX, size);
    say("the topic %s refuses an event of %zu bytes; the key %s gets a gap for each that large",
        shipper->destination->topics[lane->topic], size, lane->shipment->uid);
    return true;
}

void reports_conclude(struct shipper *shipper)
{
    bool is_explained[TOPIC_COUNT] = {0};

    for (struct lane *lane = shipper->backlog.lanes; lane; lane = lane->next)
        is_explained[lane->topic] |= blame_lane(shipper, lane);

    for (size_t i = 0; i < TOPIC_COUNT; i++) {
        const struct oversize oversize = shipper->oversizes[i];

        shipper->oversizes[i] = (struct oversize){0};
        if (oversize.count > 0 && !is_explained[i])
            shipper->batch_limit =
                MAX(MIN(shipper->tuning.batch_size, oversize.bytes) / BATCH_DIVISOR, 1);
    }
}

static void refuse(struct shipper *shipper, struct parcel *parcel, rd_kafka_resp_err_t error)
{
    struct lane *lane = parcel->lane;
    struct retry *retry = &shipper->retries[lane->topic];

    tally->kafka.failures++;
    shipper->needs_producer = true;
    if (is_bystander(error) || (is_about_size(error) && note_oversize(shipper, parcel)))
        return;

    const char *topic = shipper->destination->topics[lane->topic];
    if (is_missing_topic(error))
        trouble_note(&shipper->error, RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC,
                     "the topic %s does not exist; create it", topic);
    else
        trouble_note(&shipper->error, error, "the topic %s refuses events: %s", topic,
                     rdkafka.err2str(error));
    lane->was_refused = true;
    retry->is_for_all |= is_about_topic(error);
    if (retry->time <= clock_now()) {
        retry->backoff = MIN(MAX(2 * retry->backoff, FIRST_BACKOFF), LONGEST_BACKOFF);
        retry->time = clock_now() + retry->backoff;
    }
}

void reports_take(void *context, void *ticket, rd_kafka_resp_err_t outcome)
{
    struct shipper *shipper = context;
    struct parcel *parcel = ticket;
    struct retry *retry = &shipper->retries[parcel->lane->topic];

    if (outcome != RD_KAFKA_RESP_ERR_NO_ERROR) {
        refuse(shipper, parcel, outcome);
        return;
    }

    if (parcel->lane->was_refused)
        *retry = (struct retry){0};
    shipper->pause = shipper->stalls = 0;
    tally->kafka.is_connected = 1;
    tally->kafka.delivered += !parcel->is_stand_in;
    tally->kafka.oversized += parcel->is_for_oversized;
    tally->kafka.delivered_bytes += parcel->size;
    histogram_observe(&tally->kafka.deliveries, clock_now() - parcel->sent);
    backlog_settle(&shipper->backlog, parcel);
}

static bool has_refusal(const struct shipper *shipper)
{
    return shipper->knows_cluster && (shipper->retries[0].backoff || shipper->retries[1].backoff);
}

void reports_take_error(void *context, rd_kafka_resp_err_t error, const char *text)
{
    struct shipper *shipper = context;

    /* Each broker's own error says more, as a refusal does than the fatal error that it brings. */
    if (error == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
        tally->kafka.is_connected = 0;
    else if (error != RD_KAFKA_RESP_ERR__FATAL || !has_refusal(shipper))
        trouble_note(&shipper->error, error, "%s", text);
    if (error != RD_KAFKA_RESP_ERR__FATAL)
        return;

    /* A cluster may refuse every producer its id, and each try costs a handshake. */
    shipper->needs_producer = true;
    shipper->pause = MIN(MAX(2 * shipper->pause, FIRST_BACKOFF), LONGEST_PAUSE);
}
