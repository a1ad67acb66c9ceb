/* IP addresses and ranges of either version, in the one form that bpf/shared.h defines. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "bpf/shared.h"
#include "userspace/base/slice.h"

#define ADDRESS_BITS 128
#define ADDRESS_MAPPED_BITS 96 /* that come before an IPv4 address */

struct address_range {
    struct address first;
    unsigned prefix; /* of the 128 bits, so an IPv4 /8 is 104 */
};

struct address_text {
    char text[INET6_ADDRSTRLEN + sizeof("/128")];
};

/* `ipv4` is in host order. */
struct address address_from_v4(uint32_t ipv4);
bool address_is_v4(const struct address *address);

/* Loopback or unspecified: dialling either reaches the caller's own host. */
bool address_is_loopback(const struct address *address);

/* In the network of keyweir.internal, where no real host is. */
bool address_is_gateways(const struct address *address);

bool address_equal(const struct address *left, const struct address *right);

/* Dotted decimal or IPv6 text, without brackets or a zone. */
bool address_parse(struct slice text, struct address *address);
struct address_text address_format(const struct address *address);

/* An address, or one with /BITS. Bits past the prefix are cleared. */
bool address_range_parse(struct slice text, struct address_range *range);
struct address_range address_range_around(const struct address *address, unsigned prefix);
struct address_text address_range_format(const struct address_range *range);
bool address_range_contains(const struct address_range *range, const struct address *address);

/* Ports are in host order. An IPv4 address becomes AF_INET. */
bool address_from_socket(const struct sockaddr *socket, struct address *address, uint16_t *port);
socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *socket);
