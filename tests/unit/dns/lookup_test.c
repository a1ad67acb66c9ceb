#include "tests/unit/dns/rig.h"

TestSuite(dns_lookup, .init = rig_start, .fini = rig_stop);

struct result {
    int calls;
    const char *text; /* each address and a space, or the failure */
    size_t count;
};

static void on_done(void *context, const struct address *addresses, size_t count,
                    const char *failure)
{
    struct result *result = context;

    result->calls++;
    result->count = count;
    result->text = count > 0 ? "" : failure;
    for (size_t i = 0; i < count; i++)
        result->text = formatted("%s%s ", result->text, address_format(&addresses[i]).text);
}

static struct dns_lookup *start(const char *name, struct result *result)
{
    struct hostname host = host_named(name);
    struct dns_lookup *lookup = NULL;

    cr_assert_eq(dns_lookup_start(rig.sandbox.client, &host, on_done, result, &lookup), 0);
    cr_assert_eq(result->calls, 0);
    return lookup;
}

static struct result look_up(const char *name)
{
    struct result result = {0};

    start(name, &result);
    AWAIT(result.calls > 0);
    return result;
}

Test(dns_lookup, gives_unjudged_addresses_and_shares_the_cache)
{
    upstream_add("* 60 AAAA 2001:db8::1");
    upstream_add("* 60 A 127.0.0.1");

    cr_assert_str_eq(look_up("ok.test").text, "127.0.0.1 2001:db8::1 ");
    cr_assert_str_eq(look_up("ok.test").text, "127.0.0.1 2001:db8::1 ");
    cr_assert_null(rig_event());

    rig_ask(&rig.sandbox, "ok.test", LDNS_RR_TYPE_A);
    cr_assert_eq(upstream_received(), 2);
}

Test(dns_lookup, does_not_wait_for_a_silent_family)
{
    upstream_add("* 60 A 198.51.100.1");
    upstream_add("* 60 AAAA 2001:db8::1");

    upstream.holds_aaaa = true;
    cr_assert_str_eq(look_up("a.wild.test").text, "198.51.100.1 ");

    upstream.holds_aaaa = false;
    upstream.holds_a = true;
    cr_assert_str_eq(look_up("b.wild.test").text, "2001:db8::1 ");

    /* Had a lookup lasted until its silent query failed, these would find the failure. */
    upstream_release();
    cr_assert_eq(ldns_pkt_ancount(rig_ask(&rig.sandbox, "a.wild.test", LDNS_RR_TYPE_AAAA)), 1);
    cr_assert_eq(ldns_pkt_ancount(rig_ask(&rig.sandbox, "b.wild.test", LDNS_RR_TYPE_A)), 1);
    cr_assert_eq(upstream_received(), 4);
}

Test(dns_lookup, waits_for_ipv4_when_ipv6_has_no_route)
{
    struct result result = {0};

    upstream_add("* 60 A 198.51.100.1");
    upstream_add("* 60 AAAA 2001:db8:dead::1");
    upstream.holds_a = true;
    start("ok.test", &result);

    AWAIT(upstream.repeats > 0);
    upstream_release();
    AWAIT(result.calls > 0);
    cr_assert_str_eq(result.text, "198.51.100.1 2001:db8:dead::1 ");
}

Test(dns_lookup, keeps_room_for_both_families)
{
    for (int i = 0; i < 20; i++)
        upstream_add(formatted("* 60 A 198.51.100.%d", i));
    upstream_add("* 60 AAAA 2001:db8::1");
    rig_ask(&rig.sandbox, "ok.test", LDNS_RR_TYPE_AAAA);

    struct result result = look_up("ok.test");
    cr_assert_eq(result.count, DNS_MAX_ORIGIN_ADDRESSES);
    cr_assert(slice_ends_with(slice_of(result.text), SLICE("198.51.100.14 2001:db8::1 ")));
}

Test(dns_lookup, says_why_it_found_nothing)
{
    cr_assert_str_eq(look_up("a.wild.test").text, "the name has no address");

    upstream.rcode = LDNS_RCODE_NXDOMAIN;
    cr_assert_str_eq(look_up("b.wild.test").text, "no such name");

    upstream.rcode = LDNS_RCODE_SERVFAIL;
    cr_assert_str_eq(look_up("c.wild.test").text,
                     "the node's resolver failed or cannot be reached");
}

Test(dns_lookup, that_is_cancelled_leaves_the_others_waiting)
{
    struct result cancelled = {0};
    struct result other = {0};

    upstream_add("* 60 A 198.51.100.1");
    struct dns_lookup *lookup = start("ok.test", &cancelled);
    start("ok.test", &other);
    dns_lookup_cancel(lookup);

    AWAIT(other.calls > 0);
    cr_assert_str_eq(other.text, "198.51.100.1 ");
    cr_assert_eq(cancelled.calls, 0);
    cr_assert_eq(upstream_received(), 2);
}

Test(dns_lookup, of_an_address_asks_nobody)
{
    cr_assert_str_eq(look_up("[2001:db8::1]").text, "2001:db8::1 ");
    cr_assert_eq(upstream_received(), 0);
}
