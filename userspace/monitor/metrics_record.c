/* The record's way from the exporter to the spool, the audit file and Kafka. */
#include "userspace/monitor/metrics.h"

static void put_loss(struct exposition *page, const struct record_tally *record,
                     const struct kafka_tally *kafka)
{
    exposition_add(page, "events_stored_total", record->stored, "Events that the spool has taken.");

    exposition_begin(page, "events_lost_total",
                     "Events that went unrecorded, where they could be counted.");
    for (enum gap_cause cause = 0; cause < GAP_CAUSE_COUNT; cause++)
        exposition_put(page, LABELS("cause", gap_cause_word(cause)), record->lost[cause]);

    exposition_begin(page, "gaps_total", "Gap events, of known and of unknown size.");
    for (enum gap_cause cause = 0; cause < GAP_CAUSE_COUNT; cause++)
        exposition_put(page, LABELS("cause", gap_cause_word(cause)), record->gaps[cause]);

    exposition_begin(page, "events_undelivered_total",
                     "Stored events that this sink will never get.");
    exposition_put(page, LABELS("sink", "file"), record->file_missed_events);
    exposition_put(page, LABELS("sink", "kafka"), record->kafka_missed_events + kafka->oversized);
}

static void put_spool(struct exposition *page, const struct readings *readings)
{
    const struct record_tally *record = &readings->record;

    exposition_add(page, "spool_bytes", record->spool_bytes, "The spool's size on disk.");
    exposition_add(page, "spool_limit_bytes", record->spool_limit_bytes,
                   "The size past which the spool drops its oldest events.");
    exposition_add(page, "spool_events", record->spool_events, "Events that the spool holds.");

    exposition_begin(page, "spool_age_seconds", "The age of the oldest event in the spool.");
    exposition_put_seconds(page, NULL, metrics_age(record->spool_oldest_ms));

    exposition_add(page, "spool_failing", record->spool_error != 0,
                   "1 while the spool cannot be written.");
    exposition_add(page, "egress_refused", readings->refuses_egress,
                   "1 while egress is refused because it could not be recorded.");
    exposition_add(page, "audit_file_lag_events", record->file_lag_events,
                   "Stored events that the audit file has yet to get.");
    exposition_add(page, "audit_file_failing", record->file_error != 0,
                   "1 while the audit file cannot be written.");
}

static void put_kafka(struct exposition *page, const struct readings *readings,
                      const struct kafka_tally *kafka)
{
    const struct helper *shipper = readings->shipper;

    exposition_add(page, "kafka_enabled", shipper != NULL, "1 if Kafka is configured.");
    exposition_add(page, "kafka_connected", kafka->is_connected && helper_is_up(shipper),
                   "1 while the shipper has a connection to a broker.");
    exposition_add(page, "kafka_lag_events", readings->record.kafka_lag_events,
                   "Stored events that Kafka has yet to acknowledge.");
    exposition_add(page, "kafka_lag_bytes", readings->record.kafka_lag_bytes,
                   "The part of the spool that Kafka still needs.");

    exposition_begin(page, "kafka_lag_seconds",
                     "The age of the oldest event that Kafka has yet to acknowledge.");
    exposition_put_seconds(page, NULL, metrics_age(kafka->oldest_waiting_ms));

    exposition_add(page, "kafka_delivered_events_total", kafka->delivered,
                   "Events that Kafka has acknowledged.");
    exposition_add(page, "kafka_delivered_bytes_total", kafka->delivered_bytes,
                   "The size of those events.");
    exposition_add(page, "kafka_delivery_failures_total", kafka->failures,
                   "Deliveries that failed, and are tried again.");
    exposition_add(page, "kafka_producer_restarts_total", kafka->producers,
                   "Producers that were replaced, after a fatal error or for new credentials.");

    exposition_begin_histogram(
        page, "kafka_delivery_duration_seconds",
        "Time from handing an event to the producer to Kafka's acknowledgement.");
    exposition_put_histogram(page, NULL, &kafka->deliveries, NANOSECONDS_PER_MILLISECOND,
                             300 * NANOSECONDS_PER_SECOND);
}

void metrics_put_record(struct exposition *page, const struct readings *readings)
{
    const struct helper *shipper = readings->shipper;
    const struct kafka_tally kafka =
        shipper && shipper->tally ? shipper->tally->kafka : (struct kafka_tally){0};

    put_loss(page, &readings->record, &kafka);
    put_spool(page, readings);
    put_kafka(page, readings, &kafka);
}
