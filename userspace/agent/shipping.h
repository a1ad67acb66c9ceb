/*
 * The agent's end of the shipper, which runs while the configuration has `kafka`. It is not among
 * the node's helpers, because no call may wait for it, or fail for the lack of it.
 */
#pragma once

#include <event2/event.h>
#include <jansson.h>

#include "userspace/agent/node.h"

#define SHIPPING_PLACE_FILE "kafka.place"
#define SHIPPING_CURSOR_FILE "kafka.cursor.0"
#define SHIPPING_OTHER_CURSOR_FILE "kafka.cursor.1"

struct shipping;

/* Reads the secrets and files, and has librdkafka judge the properties. It contacts no broker. */
MUST_CHECK int shipping_check(const struct config *config, struct diag *diag);

/* The node and the state folder must outlast it. NULL without memory. */
struct shipping *shipping_new(struct event_base *base, struct node *node, int state_folder);

/* Starts, redirects or stops the shipper, as the node's configuration now has it. */
void shipping_follow_config(struct shipping *shipping);

/* Call it once the exporter has gone. It gives Kafka a bounded time to take the last events. */
void shipping_close(struct shipping *shipping);

/* Both are NULL without `kafka`. The second is for the node's health. */
const struct helper *shipping_helper(const struct shipping *shipping);
json_t *shipping_describe(const struct shipping *shipping);
