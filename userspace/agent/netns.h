/*
 * A network namespace that has no name: it lasts while a descriptor or a process holds it, so the
 * kernel removes it, with its links, however keyweir ends.
 */
#pragma once

#include <libmnl/libmnl.h>

#include "userspace/base/diag.h"

struct netns {
    int fd;
    struct mnl_socket *netlink; /* speaks to this namespace, from wherever the caller is */
};

#define NETNS_NONE ((struct netns){.fd = -1})

MUST_CHECK int netns_create(struct netns *netns, struct diag *diag);
void netns_close(struct netns *netns);

/* Runs `work` inside, and returns its result. */
MUST_CHECK int netns_call(const struct netns *netns, int (*work)(void *context), void *context);
