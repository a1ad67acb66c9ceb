/* What the shipper makes of its producer's reports and errors. */
#pragma once

#include "exporters/kafka/shipper.h"

/* The two of a struct producer_listener, whose context is the shipper and whose ticket a parcel. */
void reports_take(void *context, void *ticket, rd_kafka_resp_err_t outcome);
void reports_take_error(void *context, rd_kafka_resp_err_t error, const char *text);

/* Once a producer has gone: makes the batches smaller, or blames an event, if any was too large. */
void reports_conclude(struct shipper *shipper);
