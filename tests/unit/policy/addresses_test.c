#include "tests/unit/policy/support.h"
#include "userspace/policy/address_class.h"

static void assert_class(const char *class, const char *const *addresses)
{
    for (; *addresses; addresses++) {
        struct address address = address_of(*addresses);
        const char *found = address_internal_class(&address);

        cr_expect_str_eq(found ? found : "public", class, "%s is %s", *addresses, found);
    }
}

static bool permits(const struct policy *policy, const char *name, const char *text, bool is_node)
{
    struct destination destination = destination_of(name);
    struct address address = address_of(text);

    return policy_permits_answer(policy, &destination.host, &address, is_node);
}

Test(policy_addresses, internal_ranges_are_known_to_their_edges)
{
    assert_class("unspecified", WORDS("0.0.0.0", "0.255.255.255", "::"));
    assert_class("loopback", WORDS("127.0.0.1", "127.255.255.255", "::1"));
    assert_class("private", WORDS("10.0.0.0", "172.16.0.0", "172.31.255.255", "192.168.255.255"));
    assert_class("CGNAT", WORDS("100.64.0.0", "100.127.255.255"));
    assert_class("link-local", WORDS("169.254.169.254", "168.63.129.16", "fe80::1", "febf::1"));
    assert_class("benchmarking", WORDS("198.18.0.0", "198.19.255.255", "2001:2::1"));
    assert_class("multicast", WORDS("224.0.0.1", "239.255.255.255", "ff02::1"));
    assert_class("reserved",
                 WORDS("240.0.0.1", "255.255.255.255", "192.0.0.192", "100::1", "4000::"));
    assert_class("unique-local", WORDS("fc00::1", "fd00:ec2::254"));
    assert_class("site-local", WORDS("fec0::1"));
    assert_class("public", WORDS("192.0.2.1", "198.51.100.1", "203.0.113.1", "2001:db8::1",
                                 "3fff::1", "172.15.255.255", "172.32.0.0", "100.63.255.255",
                                 "100.128.0.0", "198.20.0.0", "223.255.255.255", "2001:200::1"));
}

Test(policy_addresses, an_ipv6_spelling_hides_nothing)
{
    assert_class("loopback", WORDS("::ffff:127.0.0.1", "64:ff9b::127.0.0.1", "2002:7f00:1::",
                                   "2001:0:7f00:1::39cc:9bfe", "2001:0:c633:6401::80ff:fffe"));
    assert_class("reserved", WORDS("::127.0.0.1", "::ffff:0:127.0.0.1"));
    assert_class("private", WORDS("64:ff9b:1::198.51.100.1"));
    assert_class("public", WORDS("::ffff:198.51.100.1", "64:ff9b::198.51.100.1",
                                 "2002:c633:6401::", "2001:0:c633:6401::39cc:9bfe"));
}

Test(policy_addresses, an_internal_or_own_address_must_be_listed_by_an_entry_that_applies)
{
    AUTO(policy)
    struct policy *policy =
        load(EGRESS "- {host: '*.test', addresses: [10.20.0.0/16, 203.0.113.1]}\n"
                    "- {host: outside.test}\n"
                    "- {host: both.test, ports: 8443}\n");

    cr_assert(permits(policy, "a.test", "198.51.100.1", false));
    cr_assert(permits(policy, "a.test", "10.20.3.4", false));
    cr_assert(permits(policy, "a.test", "203.0.113.1", true));
    cr_assert(permits(policy, "both.test", "10.20.3.4", false));
    cr_assert_not(permits(policy, "a.test", "10.21.0.1", false));
    cr_assert_not(permits(policy, "a.test", "198.51.100.1", true));
    cr_assert_not(permits(policy, "outside.test", "10.20.3.4", false));
    cr_assert_not(permits(policy, "other.example", "198.51.100.1", false));
}

Test(policy_addresses, the_gateways_aliases_cannot_be_listed)
{
    assert_refused(SLICE(EGRESS "- {host: a.test, addresses: 0.0.0.0/0}"), "overlaps 240.0.0.0/5");
    assert_refused(SLICE(EGRESS "- {host: a.test, addresses: 247.0.0.1}"), "overlaps 240.0.0.0/5");
    assert_refused(SLICE(EGRESS "- {host: a.test, addresses: '::/0'}"), "overlaps 100::/96");
    assert_refused(SLICE(EGRESS "- {host: a.test, addresses: '::ffff:0:0/96'}"), "overlaps");
    assert_refused(SLICE(EGRESS "- host: 240.0.0.1"), "reserved");
}

Test(policy_addresses, an_internal_host_needs_its_address_listed)
{
    AUTO(policy)
    struct policy *policy = load(EGRESS "- {host: 'FD00:0::1', addresses: 'fd00::/8'}");

    cr_assert_eq(judge(policy, "GET", "https://[fd00::1]/").action, ACTION_ALLOW);
    assert_refused(SLICE(EGRESS "- host: 10.0.0.1"), "add `addresses: [\"10.0.0.1\"]`");
}
