#include "proxy/route.h"

#include "tests/unit/dns/network.h"

static enum route_kind classify(const char *text)
{
    struct routes *routes = routes_open();
    struct address address = address_named(text);

    cr_assert_not_null(routes);
    enum route_kind kind = routes_classify(routes, &address);
    routes_close(routes);
    return kind;
}

Test(routes, tell_the_node_from_other_hosts)
{
    const struct {
        const char *address;
        enum route_kind kind;
    } cases[] = {
        {NODE_IPV4, ROUTE_LOCAL},       {NODE_IPV6, ROUTE_LOCAL},
        {"127.1.2.3", ROUTE_LOCAL},     {"203.0.113.255", ROUTE_LOCAL},
        {"198.51.100.1", ROUTE_REMOTE}, {"2001:db8::1", ROUTE_REMOTE},
        {"198.51.100.9", ROUTE_NONE},   {"2001:db8:dead::1", ROUTE_NONE},
    };

    network_enter("");
    network_configure("route add blackhole 198.51.100.9\n");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        cr_expect_eq(classify(cases[i].address), cases[i].kind, "%s", cases[i].address);
}

Test(routes, over_ipv6_need_an_address_to_come_from)
{
    network_enter("");
    network_configure("address add fe80::254/64 dev near nodad\n"
                      "address delete " NODE_IPV6 "/64 dev near\n"
                      "route replace 2001:db8::/48 dev near\n");
    cr_assert_eq(classify("2001:db8::1"), ROUTE_NONE);
}
