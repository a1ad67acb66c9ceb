/*
 * The calls from the agent to the shipper, under the rules of calls.h. The shipper tells how it
 * fares in a MESSAGE_EVENT: `facts.status` is an enum shipper_state, and while it is failing
 * EVENT_DETAIL says why and `facts.count` is the same for causes of one kind.
 */
#pragma once

#include "userspace/ipc/calls.h"

enum shipper_message_type {
    /* part 0: the node's unique id; part 1: its host name; fds: enum shipper_fd. */
    MESSAGE_SHIPPER_CONFIGURE = 0x4b00,

    /* parts: enum shipper_settings_part; fds: the files. It makes its producer afresh. */
    MESSAGE_SHIPPER_SETTINGS,

    /* As SETTINGS, in place of CONFIGURE: it only says whether librdkafka takes them. */
    MESSAGE_SHIPPER_CHECK,

    MESSAGE_SHIPPER_PROBE,

    /* The spool is complete: it ships for up to SHIPPER_FLUSH_MS more, and then answers. */
    MESSAGE_SHIPPER_FLUSH,
};

#define SHIPPER_FLUSH_MS 5000

enum shipper_fd {
    SHIPPER_FD_SPOOL,
    SHIPPER_FD_PLACE, /* the exporter reads from it how far Kafka has got */
    SHIPPER_FD_CURSOR,
    SHIPPER_FD_OTHER_CURSOR,
    SHIPPER_FD_COUNT,
};

enum shipper_settings_part {
    SHIPPER_SETTINGS_AUDIT_TOPIC,
    SHIPPER_SETTINGS_LIFECYCLE_TOPIC,
    SHIPPER_SETTINGS_PROPERTIES, /* of each: an enum property_mark, then NAME NUL VALUE NUL */
};

enum property_mark {
    PROPERTY_PLAIN = 'p',
    PROPERTY_SECRET = 's',
    PROPERTY_FILE = 'f', /* its value is a path to the next descriptor */
};

enum shipper_state {
    SHIPPER_STARTING,
    SHIPPER_OK,
    SHIPPER_FAILING,
};
