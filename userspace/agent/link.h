/* Links, addresses, routes and tc programs in a namespace. Each returns zero or a negative errno.
 */
#pragma once

#include "userspace/agent/netns.h"
#include "userspace/base/address.h"

#define LOOPBACK_INDEX 1

struct link {
    const struct netns *netns;
    const char *name;
    int index;
};

/* Makes a veth pair and sets both indexes. It is down, and needs and sends no ARP or NDP. */
MUST_CHECK int link_add_pair(struct link *near, struct link *far);

MUST_CHECK int link_set_up(const struct link *link);

/* The kernel starts a link's queue a moment after its peer comes up, and drops packets till then.
 */
MUST_CHECK int link_await_running(const struct link *link);

/* Whole frames since the link was made, whatever a tc program then did with those received. */
MUST_CHECK int link_count_bytes(const struct link *link, uint64_t *received, uint64_t *sent);

/* `address` is the link's own, with the prefix of its network. */
MUST_CHECK int link_add_address(const struct link *link, const struct address_range *address);

/* `table` is RT_TABLE_*, and `type` RTN_UNICAST or RTN_LOCAL. */
MUST_CHECK int link_add_route(const struct link *link, const struct address_range *destination,
                              uint8_t table, uint8_t type);

/* With clsact, so that the interface owns them and they outlive this process. -1 is no program. */
MUST_CHECK int link_attach_programs(const struct link *link, int ingress, int egress);
