/* Which of an answer's addresses a sandbox gets to see, and which it may then reach raw. */
#pragma once

#include "proxy/dns/client.h"

/* Like keyweir.internal's it leads to the proxy, but it does not mean that an address was refused.
 */
#define CONTESTED_ADDRESS_V4 (GATEWAY_ADDRESS_V4 + 3)

/* An answer with one address in the gateway's network, which is in host order. */
struct dns_answer dns_screen_gateway(uint32_t address, uint32_t ttl, struct address *storage);

/*
 * Leaves out what the policy refuses, what the sandbox would take for itself, and IPv6 addresses
 * that the node has no route to. Returns whether it hid one for either of the first two reasons.
 * It hides all of a contested name's, which a raw rule might capture. Where `asked` is DNS_IPV4, a
 * loopback address of a name with raw ports gets a stand-in. `storage` holds DNS_MAX_ADDRESSES.
 */
bool dns_screen(const struct dns_client *client, const struct hostname *name, enum dns_family asked,
                struct dns_answer *answer, struct address *storage);

/*
 * Grants the addresses of a screened answer on the name's raw ports. It shortens an answer that
 * would push out too many other grants.
 */
MUST_CHECK int dns_grant(const struct dns_client *client, const struct hostname *name,
                         struct dns_answer *answer);
