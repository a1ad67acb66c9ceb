#include "userspace/base/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

struct address address_from_v4(uint32_t ipv4)
{
    return (struct address){.words = {0, 0, htonl(0xffff), htonl(ipv4)}};
}

bool address_is_v4(const struct address *address)
{
    return address->words[0] == 0 && address->words[1] == 0 && address->words[2] == htonl(0xffff);
}

bool address_is_loopback(const struct address *address)
{
    struct in6_addr v6;

    if (address_is_v4(address))
        return address->words[3] == 0 ||
               ntohl(address->words[3]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;

    memcpy(&v6, address->bytes, sizeof(v6));
    return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6);
}

bool address_is_gateways(const struct address *address)
{
    return address_is_v4(address) &&
           ((ntohl(address->words[3]) ^ GATEWAY_ADDRESS_V4) & GATEWAY_NETWORK_MASK) == 0;
}

bool address_equal(const struct address *left, const struct address *right)
{
    return memcmp(left->bytes, right->bytes, sizeof(left->bytes)) == 0;
}

bool address_parse(struct slice text, struct address *address)
{
    char string[INET6_ADDRSTRLEN] = "";

    if (text.size == 0 || text.size >= sizeof(string) || memchr(text.data, '\0', text.size))
        return false;
    memcpy(string, text.data, text.size);

    *address = address_from_v4(0);
    return inet_pton(AF_INET, string, &address->words[3]) == 1 ||
           inet_pton(AF_INET6, string, address->bytes) == 1;
}

/* inet_ntop() would go through printf, and each network event has several addresses. */
static void format_v4(const uint8_t bytes[4], char *out)
{
    for (size_t i = 0; i < 4; i++) {
        if (i > 0)
            *out++ = '.';
        if (bytes[i] >= 100)
            *out++ = (char)('0' + bytes[i] / 100);
        if (bytes[i] >= 10)
            *out++ = (char)('0' + bytes[i] / 10 % 10);
        *out++ = (char)('0' + bytes[i] % 10);
    }
    *out = '\0';
}

struct address_text address_format(const struct address *address)
{
    struct address_text out = {""};

    if (address_is_v4(address))
        format_v4((const uint8_t *)&address->words[3], out.text);
    else
        inet_ntop(AF_INET6, address->bytes, out.text, sizeof(out.text));
    return out;
}

static struct address address_masked(struct address address, unsigned prefix)
{
    for (unsigned i = 0; i < sizeof(address.bytes); i++) {
        if (prefix < 8)
            address.bytes[i] &= (uint8_t)(0xff00 >> prefix);
        prefix = prefix < 8 ? 0 : prefix - 8;
    }
    return address;
}

bool address_range_parse(struct slice text, struct address_range *range)
{
    struct slice first;
    bool has_prefix = slice_cut(&text, '/', &first);

    if (!address_parse(first, &range->first))
        return false;

    unsigned implied = slice_find(first, SLICE(":")) < 0 ? ADDRESS_MAPPED_BITS : 0;
    uint64_t bits = ADDRESS_BITS - implied;
    if (has_prefix && !slice_to_number(text, bits, &bits))
        return false;

    range->prefix = (unsigned)bits + implied;
    range->first = address_masked(range->first, range->prefix);
    return true;
}

struct address_range address_range_around(const struct address *address, unsigned prefix)
{
    return (struct address_range){address_masked(*address, prefix), prefix};
}

struct address_text address_range_format(const struct address_range *range)
{
    struct address_text out = address_format(&range->first);
    size_t used = strlen(out.text);
    unsigned implied = address_is_v4(&range->first) ? ADDRESS_MAPPED_BITS : 0;

    snprintf(out.text + used, sizeof(out.text) - used, "/%u", range->prefix - implied);
    return out;
}

bool address_range_contains(const struct address_range *range, const struct address *address)
{
    struct address masked = address_masked(*address, range->prefix);

    /* ::/0 holds the mapped range by its bits, but nobody means IPv4 by it. */
    return address_equal(&masked, &range->first) &&
           address_is_v4(address) == address_is_v4(&range->first);
}

bool address_from_socket(const struct sockaddr *socket, struct address *address, uint16_t *port)
{
    if (socket->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)socket;

        *address = address_from_v4(ntohl(v4->sin_addr.s_addr));
        *port = ntohs(v4->sin_port);
        return true;
    }
    if (socket->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)socket;

        memcpy(address->bytes, &v6->sin6_addr, sizeof(address->bytes));
        *port = ntohs(v6->sin6_port);
        return true;
    }
    return false;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *socket)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};

    if (address_is_v4(address)) {
        v4.sin_addr.s_addr = address->words[3];
        memcpy(socket, &v4, sizeof(v4));
        return sizeof(v4);
    }

    memcpy(&v6.sin6_addr, address->bytes, sizeof(address->bytes));
    memcpy(socket, &v6, sizeof(v6));
    return sizeof(v6);
}
