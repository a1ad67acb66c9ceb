/* Which addresses lead somewhere other than the public internet. */
#pragma once

#include "userspace/base/address.h"

/*
 * "loopback", "private", "link-local" and so on, or NULL for a public address. An IPv6 address that
 * carries an IPv4 one (NAT64, 6to4, Teredo) has that one's class. Documentation ranges are public.
 */
const char *address_internal_class(const struct address *address);

/* The range of the gateway's aliases that this one overlaps, or NULL. No policy can allow those. */
const char *address_range_alias_overlap(const struct address_range *range);

bool address_is_alias(const struct address *address);
