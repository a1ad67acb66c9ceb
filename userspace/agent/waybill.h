/* The `kafka` key as the shipper is told it: with each secret and file read, for it can read none.
 */
#pragma once

#include "userspace/base/buffer.h"
#include "userspace/config/kafka.h"
#include "userspace/ipc/shipper_calls.h"

struct waybill {
    struct message call; /* a MESSAGE_SHIPPER_SETTINGS */
    struct buffer properties;
    uint64_t digest; /* of all that was read, and good within this process */
};

/* Call waybill_clear() even if it fails. */
MUST_CHECK int waybill_fill(struct waybill *waybill, const struct kafka_settings *kafka,
                            struct diag *diag);

/* Has it trust these certificates, if it uses TLS and names none of its own. */
MUST_CHECK int waybill_add_roots(struct waybill *waybill, const struct kafka_settings *kafka,
                                 struct slice roots, struct diag *diag);

void waybill_clear(struct waybill *waybill);
#define AUTO_WAYBILL __attribute__((cleanup(waybill_clear)))
