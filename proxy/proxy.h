/* The proxy's state: what its sandboxes share, and the table of them. */
#pragma once

#include "proxy/tenant.h"
#include "userspace/ipc/calls.h"

struct proxy {
    struct proxy_services services;
    struct listener *listener;
    struct tenant *tenants;
};

/* Takes those of `fds` (enum proxy_fd) that it needs. It reads files: call it before confinement.
 */
MUST_CHECK int proxy_new(struct event_base *base, const struct proxy_limits *limits, int *fds,
                         struct proxy **out, struct diag *diag);

/* Removes every sandbox first. */
void proxy_free(struct proxy *proxy);
DEFINE_AUTO(proxy, struct proxy *, proxy_free)

MUST_CHECK int proxy_add(struct proxy *proxy, const struct tenant_setup *setup, struct diag *diag);

/* Or NULL. */
struct tenant *proxy_find(const struct proxy *proxy, uint32_t sandbox);

/* When it returns, all that the sandbox had sent is on its way to the record. */
void proxy_remove(struct proxy *proxy, struct tenant *tenant);
