/* Which of an answer's addresses a sandbox gets to see. */
#pragma once

#include "proxy/dns/client.h"

/* The address at which the sandbox reaches the proxy, whatever the name. */
struct dns_answer dns_screen_gateway(uint32_t ttl, struct address *storage);

/*
 * Leaves out what the policy refuses, what the sandbox would take for itself, and IPv6 addresses
 * that the node has no route to. Returns whether it hid one for either of the first two reasons.
 * `storage` holds DNS_MAX_ADDRESSES.
 */
bool dns_screen(const struct dns_client *client, const struct hostname *name,
                struct dns_answer *answer, struct address *storage);
