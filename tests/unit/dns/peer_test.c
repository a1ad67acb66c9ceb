#include "proxy/peer.h"

#include "tests/unit/dns/network.h"

static int identify(const char *alias, struct peer *peer)
{
    struct sockaddr_in6 remote = socket_address(alias, 40000);
    struct sockaddr_in6 local = socket_address("198.51.100.1", 443);

    return peer_identify(-1, IPPROTO_TCP, (struct sockaddr *)&remote, (struct sockaddr *)&local,
                         peer);
}

Test(peer, is_known_by_its_alias_even_without_a_flow)
{
    struct peer peer;

    cr_assert_eq(identify("247.255.255.255", &peer), 0);
    cr_assert_eq(peer.sandbox, SANDBOX_ID_MASK);

    cr_assert_eq(identify("100::1:2", &peer), 0);
    cr_assert(peer.sandbox == 0x10002 && peer.port == 443 && peer.actor.key.pid == 0);
    cr_assert_str_eq(address_format(&peer.destination).text, "198.51.100.1");
}

Test(peer, is_nobody_outside_the_aliases)
{
    const char *strangers[] = {"248.0.0.1",  "198.51.100.1", "240.0.0.0",
                               "100::1:0:1", "100::f000:1",  "::f000:1"};
    struct peer peer;

    for (size_t i = 0; i < ARRAY_SIZE(strangers); i++)
        cr_expect_eq(identify(strangers[i], &peer), -ENOENT, "%s", strangers[i]);
}
