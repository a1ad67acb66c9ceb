/* What the node's routing makes of an address. It asks the kernel each time, and sends nothing. */
#pragma once

#include "userspace/base/address.h"
#include "userspace/base/auto.h"

enum route_kind {
    ROUTE_NONE,   /* unreachable, or the kernel gave no answer: do not dial it */
    ROUTE_REMOTE, /* another host */
    ROUTE_LOCAL,  /* one of the node's own addresses, or a broadcast address of its links */
};

struct routes;

/* Call before confinement. NULL with errno set. */
struct routes *routes_open(void);
void routes_close(struct routes *routes);

enum route_kind routes_classify(struct routes *routes, const struct address *address);
