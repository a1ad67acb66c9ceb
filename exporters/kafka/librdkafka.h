/* librdkafka, which only the shipper loads, so that no other process pays for it or holds it. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "userspace/base/diag.h"

#define LIBRDKAFKA_FUNCTIONS(X) \
    X(version) \
    X(conf_new) \
    X(conf_destroy) \
    X(conf_get) \
    X(conf_set) \
    X(conf_set_dr_msg_cb) \
    X(conf_set_error_cb) \
    X(conf_set_log_cb) \
    X(conf_set_opaque) \
    X(new) \
    X(destroy) \
    X(clusterid) \
    X(mem_free) \
    X(topic_new) \
    X(topic_destroy) \
    X(queue_get_main) \
    X(queue_io_event_enable) \
    X(queue_destroy) \
    X(produce) \
    X(poll) \
    X(flush) \
    X(last_error) \
    X(opaque) \
    X(err2str)

struct librdkafka {
#define LIBRDKAFKA_MEMBER(name) __typeof__(rd_kafka_##name) *(name);
    LIBRDKAFKA_FUNCTIONS(LIBRDKAFKA_MEMBER)
#undef LIBRDKAFKA_MEMBER
};

/* Usable once librdkafka_load() has succeeded. */
extern struct librdkafka rdkafka;

MUST_CHECK int librdkafka_load(struct diag *diag);
