/* The one canonical form of a host, for policy, DNS, SNI and Host alike. */
#pragma once

#include "userspace/base/address.h"

#define HOSTNAME_MAX_SIZE 253
#define HOSTNAME_MAX_LABEL 63
#define HOSTNAME_INTERNAL "keyweir.internal"

/* Lower-case ASCII labels without a final dot, or an IP address as address_format() writes it. */
struct hostname {
    char text[HOSTNAME_MAX_SIZE + 1];
    size_t size;
    bool is_address;
    struct address address; /* if is_address */
};

/*
 * Takes letters, digits, '-' and '_' in any case with one optional final dot, dotted decimal, or
 * IPv6 in brackets. A name that ends in a number is refused: URL parsers read it as an address.
 */
bool hostname_parse(struct slice text, struct hostname *hostname);

/* HOST or HOST:PORT, as in a URL or a Host header. `port` keeps its value where there is none. */
bool hostname_parse_authority(struct slice text, struct hostname *hostname, uint16_t *port);

struct hostname hostname_from_address(const struct address *address);
struct slice hostname_slice(const struct hostname *hostname);
bool hostname_equal(const struct hostname *left, const struct hostname *right);
