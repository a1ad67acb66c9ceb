/*
 * The private namespace where sandboxes' packets end. Every address is local there, and every port
 * leads to the proxy, so the node needs no route, mark, sysctl or firewall rule.
 */
#pragma once

#include "userspace/agent/netns.h"
#include "userspace/agent/programs.h"

struct gateway {
    struct netns netns;
    int listener; /* for the proxy, which could not make a transparent socket itself */
    int dns;
    int datagrams;  /* every other UDP port */
    int replies_v4; /* raw, since a reply's source is whatever the sandbox addressed */
    int replies_v6;
    int lookup_link;
};

#define GATEWAY_NONE ((struct gateway){NETNS_NONE, -1, -1, -1, -1, -1, -1})

/* `edge` is the namespace that holds the sandboxes' host-side interfaces. Close it after a failure
 * too. */
MUST_CHECK int gateway_open(struct gateway *gateway, const struct netns *edge,
                            const struct programs *programs, struct diag *diag);
void gateway_close(struct gateway *gateway);
