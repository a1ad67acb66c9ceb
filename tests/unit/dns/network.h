/* Two network namespaces with no uplink, as the proxy sees them. */
#pragma once

#include "tests/unit/dns/packets.h"

#define NODE_IPV4 "203.0.113.254"
#define NODE_IPV6 "2001:db8:ffff::254"

/*
 * Moves the test into a node with routes to 198.51.100.0/24 and 2001:db8::/48 that lead nowhere,
 * and with an /etc that holds only this resolv.conf. Without root it skips the test, or under CI
 * fails.
 */
void network_enter(const char *resolv_conf);

/* Runs commands of `ip -batch` in the node. */
void network_configure(const char *commands);

/* A transparent dual-stack socket in the gateway, where every address is local. */
int gateway_socket(int type, const char *address, uint16_t port);

struct sockaddr_in6 socket_address(const char *address, uint16_t port);
int gateway_unbound_socket(int family, int type, int protocol);
