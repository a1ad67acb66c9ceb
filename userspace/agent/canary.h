/*
 * A link of the agent's own, guarded like a sandbox's and with no rules, to send probes from. It
 * has no record and no cgroup, and goes with the agent's process.
 */
#pragma once

#include "userspace/agent/node.h"

struct canary {
    struct node *node;
    struct netns inside;
    struct interface interface;
    struct policy *policy; /* NULL while it is not open */
};

#define CANARY_NONE(owner) ((struct canary){(owner), NETNS_NONE})

/* Undoes what others did to the gateway's link on the node, and makes its own unless it is open. */
MUST_CHECK int canary_mend(struct canary *canary, struct diag *diag);

/* What it sends from now on goes to this worker. */
MUST_CHECK int canary_aim(struct canary *canary, unsigned worker);

/* A socket inside that does not block, connecting to this port of the gateway; or a negative errno.
 */
MUST_CHECK int canary_connect(const struct canary *canary, int type, uint16_t port);

/* It can be mended again afterwards. */
void canary_close(struct canary *canary);
