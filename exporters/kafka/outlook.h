/* How the shipper fares: what it tells the agent, and when it gives up on its producer. */
#pragma once

#include "exporters/kafka/shipper.h"

/* Beside librdkafka's error codes. */
enum trouble_kind {
    TROUBLE_SILENCE = 1000,
    TROUBLE_PROPERTIES,
    TROUBLE_SPOOL,
    TROUBLE_CURSOR,
};

bool outlook_is_full(const struct shipper *shipper);

/* Has the producer kept a message for too long, or for so long that others lack its room? */
bool outlook_is_stalled(const struct shipper *shipper, uint64_t now);

/* Sets the shipper's state and trouble. */
void outlook_judge(struct shipper *shipper, uint64_t now);
