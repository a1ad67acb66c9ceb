#include "proxy/dns/screen.h"

#include <string.h>

#include "userspace/policy/judge.h"

struct dns_answer dns_screen_gateway(uint32_t ttl, struct address *storage)
{
    *storage = address_from_v4(GATEWAY_ADDRESS_V4);
    return (struct dns_answer){.ttl = ttl, .addresses = storage, .address_count = 1};
}

/* Dialling the unspecified address reaches the loopback too. */
static bool is_loopback(const struct address *address)
{
    struct in6_addr v6;

    if (address_is_v4(address))
        return address->words[3] == 0 ||
               ntohl(address->words[3]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;

    memcpy(&v6, address->bytes, sizeof(v6));
    return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6);
}

bool dns_screen(const struct dns_client *client, const struct hostname *name,
                struct dns_answer *answer, struct address *storage)
{
    size_t count = 0;
    bool hid = false;

    for (size_t i = 0; i < answer->address_count; i++) {
        const struct address *address = &answer->addresses[i];
        enum route_kind route = routes_classify(client->routes, address);

        if (is_loopback(address) ||
            !policy_permits_answer(client->policy, name, address, route == ROUTE_LOCAL))
            hid = true;
        else if (address_is_v4(address) || route != ROUTE_NONE)
            storage[count++] = *address;
    }

    answer->addresses = storage;
    answer->address_count = count;
    if (count == 0)
        answer->alias_count = 0;
    return hid;
}
