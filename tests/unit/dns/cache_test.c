#include "proxy/dns/cache.h"

#include <stdio.h>

#include "proxy/dns/query.h"
#include "tests/unit/dns/rig.h"
#include "userspace/base/clock.h"

#define FLOOD_SIZE 200000

TestSuite(dns_cache, .init = rig_start, .fini = rig_stop);

static ldns_pkt_rcode rcode_for(const struct rig_sandbox *sandbox, const char *name)
{
    return ldns_pkt_get_rcode(rig_ask(sandbox, name, LDNS_RR_TYPE_A));
}

static void send_query(const char *name)
{
    rig_send(rig.sandbox.datagrams, packet_bytes(query_packet(name, LDNS_RR_TYPE_A, 0)));
}

Test(dns_cache, is_private_to_each_sandbox)
{
    upstream_add("* 60 A 198.51.100.1");
    rcode_for(&rig.sandbox, "ok.test");
    rcode_for(&rig.sandbox, "OK.test");
    cr_assert_eq(upstream_received(), 1);

    rcode_for(&rig.neighbour, "ok.test");
    cr_assert_eq(upstream_received(), 2);
}

Test(dns_cache, keeps_an_answer_only_for_its_ttl)
{
    upstream_add("zero.wild.test. 0 A 198.51.100.1");
    upstream_add("one.wild.test. 1 A 198.51.100.1");
    upstream_add("long.wild.test. 60 A 198.51.100.1");
    rcode_for(&rig.sandbox, "zero.wild.test");
    rcode_for(&rig.sandbox, "zero.wild.test");
    rcode_for(&rig.sandbox, "long.wild.test");
    cr_assert_eq(upstream_received(), 3);

    while (upstream_received() < 5) {
        rcode_for(&rig.sandbox, "one.wild.test");
        rig_turn();
    }

    ldns_pkt *reply = rig_ask(&rig.sandbox, "long.wild.test", LDNS_RR_TYPE_A);
    cr_assert_lt(ldns_rr_ttl(ldns_rr_list_rr(ldns_pkt_answer(reply), 0)), 60);
    cr_assert_eq(upstream_received(), 5);
}

Test(dns_cache, keeps_a_negative_answer_that_has_a_ttl)
{
    upstream.rcode = LDNS_RCODE_NXDOMAIN;
    cr_assert_eq(rcode_for(&rig.sandbox, "ok.test"), LDNS_RCODE_NXDOMAIN);

    upstream_add("test. 60 SOA ns.test. admin.test. 1 2 3 4 60");
    cr_assert_eq(rcode_for(&rig.sandbox, "ok.test"), LDNS_RCODE_NXDOMAIN);
    cr_assert_eq(rcode_for(&rig.sandbox, "ok.test"), LDNS_RCODE_NXDOMAIN);
    cr_assert_eq(upstream_received(), 2);
}

Test(dns_cache, joins_queries_up_to_a_quota)
{
    upstream_add("* 0 A 198.51.100.1");
    upstream.holds_a = true;
    for (int i = 0; i < DNS_MAX_WAITING_QUERIES; i++)
        send_query("ok.test");
    cr_assert_eq(rcode_for(&rig.sandbox, "ok.test"), LDNS_RCODE_SERVFAIL);
    cr_assert_eq(rig_one_event()->facts.reason, REASON_QUOTA_EXCEEDED);

    cr_assert_eq(upstream_received(), 1);
    upstream_release();
    for (int i = 0; i < DNS_MAX_WAITING_QUERIES; i++)
        cr_assert_eq(ldns_pkt_ancount(rig_reply(rig.sandbox.datagrams)), 1);
}

Test(dns_cache, limits_requests_in_flight_and_recovers)
{
    upstream_add("* 60 A 198.51.100.1");
    upstream.holds_a = true;
    for (int i = 0; i < DNS_MAX_REQUESTS; i++)
        send_query(formatted("n%d.wild.test", i));
    cr_assert_eq(rcode_for(&rig.sandbox, "ok.test"), LDNS_RCODE_SERVFAIL);
    cr_assert_eq(ldns_pkt_get_rcode(rig_ask(&rig.neighbour, "ok.test", LDNS_RR_TYPE_AAAA)),
                 LDNS_RCODE_NOERROR);

    upstream_release();
    for (int i = 0; i < DNS_MAX_REQUESTS; i++)
        rig_reply(rig.sandbox.datagrams);
    cr_assert_eq(rcode_for(&rig.sandbox, "ok.test"), LDNS_RCODE_NOERROR);
}

static void count_answer(void *count, const struct dns_answer *answer)
{
    ++*(size_t *)count;
}

/* Asks for numbered names, one at a time. Returns how many were answered. */
static size_t ask_for_names(int first, int count, uint64_t now)
{
    size_t answered = 0;

    for (int i = first; i < first + count; i++) {
        struct dns_waiter waiter = {.done = count_answer, .context = &answered};
        struct hostname name = {0};

        name.size = snprintf(name.text, sizeof(name.text), "n%d.wild.test", i);
        if (dns_cache_get(rig.sandbox.client->cache, &name, DNS_IPV4, now, &waiter) == 0)
            AWAIT(!waiter.slot);
    }
    return answered;
}

Test(dns_cache, caps_a_flood_of_names_and_spares_the_neighbour)
{
    upstream_add("* 0 A 198.51.100.1");
    cr_assert_eq(ask_for_names(0, FLOOD_SIZE, clock_now()), DNS_MAX_NEW_NAMES);
    cr_assert_eq(upstream_received(), DNS_MAX_NEW_NAMES);

    cr_assert_eq(rcode_for(&rig.sandbox, "new.wild.test"), LDNS_RCODE_SERVFAIL);
    cr_assert_eq(rcode_for(&rig.sandbox, "n0.wild.test"), LDNS_RCODE_NOERROR);
    cr_assert_eq(rcode_for(&rig.neighbour, "new.wild.test"), LDNS_RCODE_NOERROR);
}

Test(dns_cache, admits_names_in_the_next_period_and_forgets_the_least_used)
{
    uint64_t now = clock_now();
    uint64_t later = now + DNS_NEW_NAMES_PERIOD_SECONDS * NANOSECONDS_PER_SECOND;
    int extra = DNS_CACHE_MAX_NAMES + 1 - DNS_MAX_NEW_NAMES;

    upstream_add("* 3600 A 198.51.100.1");
    ask_for_names(0, DNS_MAX_NEW_NAMES, now);
    ask_for_names(0, 1, now);
    cr_assert_eq(ask_for_names(DNS_MAX_NEW_NAMES, extra, later), (size_t)extra);

    ask_for_names(0, 1, later);
    cr_assert_eq(upstream_received(), DNS_CACHE_MAX_NAMES + 1);
    ask_for_names(1, 1, later);
    cr_assert_eq(upstream_received(), DNS_CACHE_MAX_NAMES + 2);
}
