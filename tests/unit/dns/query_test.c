#include <string.h>

#include "tests/unit/dns/rig.h"
#include "userspace/policy/judge.h"

#define GATEWAY_ANSWER(name) name ". A 169.254.107.1\n"

TestSuite(dns_query, .init = rig_start, .fini = rig_stop);

static const char *answers_for(const char *name, ldns_rr_type type)
{
    ldns_pkt *reply = rig_ask(&rig.sandbox, name, type);

    cr_assert_eq(ldns_pkt_get_rcode(reply), LDNS_RCODE_NOERROR, "%s", name);
    return packet_answers(reply);
}

Test(dns_query, is_answered_from_the_address_asked_in_the_case_asked)
{
    const char *addresses[] = {ASKED_IPV4, "203.0.113.9", ASKED_IPV6};

    upstream_add("ok.test. 60 A 198.51.100.1");
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
        AUTO_FD int fd = rig_connect(&rig.sandbox, SOCK_DGRAM, addresses[i]);

        rig_send(fd, packet_bytes(query_packet("oK.TesT", LDNS_RR_TYPE_A, 0)));
        ldns_pkt *reply = rig_reply(fd);
        cr_assert_str_eq(packet_answers(reply), "oK.TesT. A 198.51.100.1\n");
        cr_assert(ldns_pkt_id(reply) == TEST_QUERY_ID && ldns_pkt_rd(reply) && ldns_pkt_ra(reply));

        const struct audit_event *event = rig_one_event();
        cr_assert_str_eq(address_format(&event->facts.destination).text, addresses[i]);
        cr_assert_eq(event->facts.actor.key.pid, ASKING_PID);
    }
}

Test(dns_query, is_one_event_with_its_chain)
{
    upstream_add("ok.test. 60 CNAME edge.test.");
    upstream_add("edge.test. 60 A 198.51.100.1");
    upstream_add("unrelated.test. 60 A 198.51.100.2");
    cr_assert_str_eq(answers_for("ok.test", LDNS_RR_TYPE_A),
                     "ok.test. CNAME edge.test.\nedge.test. A 198.51.100.1\n");

    const struct audit_event *event = rig_one_event();
    cr_assert(event->facts.kind == EVENT_DNS && event->facts.action == EVENT_ALLOWED);
    cr_assert_str_eq(event_text(event, EVENT_HOST), "ok.test");
    cr_assert_str_eq(event_text(event, EVENT_METHOD), "A");
    cr_assert_str_eq(event_text(event, EVENT_ANSWERS), "CNAME 60 edge.test\nA 60 198.51.100.1\n");
    cr_assert_str_neq(event_text(event, EVENT_RULE), RULE_DEFAULT);

    cr_assert_eq(ldns_pkt_get_rcode(rig_ask(&rig.sandbox, "edge.test", LDNS_RR_TYPE_A)),
                 LDNS_RCODE_NXDOMAIN, "a chain's target is not allowed by it");
}

Test(dns_query, for_a_denied_name_goes_nowhere)
{
    ldns_pkt *reply = rig_ask(&rig.sandbox, "notok.test", LDNS_RR_TYPE_A);
    cr_assert_eq(ldns_pkt_get_rcode(reply), LDNS_RCODE_NXDOMAIN);
    cr_assert_eq(packet_extended_error(reply), LDNS_EDE_BLOCKED);

    const struct audit_event *event = rig_one_event();
    cr_assert(event->facts.action == EVENT_DENIED &&
              event->facts.reason == REASON_HOST_NOT_ALLOWED);
    cr_assert_eq(event->facts.status, LDNS_RCODE_NXDOMAIN);
    cr_assert(strstr(event_text(event, EVENT_HINT), "--allow notok.test"));

    rig_send(rig.sandbox.datagrams,
             packet_bytes(query_packet("no.wild.test", LDNS_RR_TYPE_TXT, 0)));
    reply = rig_reply(rig.sandbox.datagrams);
    cr_assert(ldns_pkt_get_rcode(reply) == LDNS_RCODE_NXDOMAIN && !ldns_pkt_edns(reply));
    cr_assert_eq(rig_one_event()->facts.reason, REASON_DENIED_BY_RULE);
    cr_assert_eq(upstream_received(), 0);
}

Test(dns_query, that_a_search_list_made_is_no_violation)
{
    const struct {
        const char *name;
        enum reason reason;
    } cases[] = {
        {"ok.test.corp.test", REASON_SEARCH_EXPANSION},
        {"a.wild.test.svc.cluster.test", REASON_SEARCH_EXPANSION},
        {"keyweir.internal.corp.test", REASON_SEARCH_EXPANSION},
        {"notok.test.corp.test", REASON_HOST_NOT_ALLOWED},
        {"ok.testcorp.test", REASON_HOST_NOT_ALLOWED},
        {"ok.test.replaced.test", REASON_HOST_NOT_ALLOWED},
        {"ok.test.comment.test", REASON_HOST_NOT_ALLOWED},
        {"corp.test", REASON_HOST_NOT_ALLOWED},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        ldns_pkt *reply = rig_ask(&rig.sandbox, cases[i].name, LDNS_RR_TYPE_A);

        cr_expect_eq(ldns_pkt_get_rcode(reply), LDNS_RCODE_NXDOMAIN, "%s", cases[i].name);
        cr_expect_eq(rig_one_event()->facts.reason, cases[i].reason, "%s", cases[i].name);
    }
    cr_assert_eq(upstream_received(), 0);
}

Test(dns_query, goes_upstream_without_what_it_hid)
{
    ldns_pkt *query = query_packet("oK.TesT", LDNS_RR_TYPE_AAAA, 4000);

    ldns_pkt_set_cd(query, true);
    ldns_pkt_set_edns_data(query,
                           ldns_rdf_new_frm_data(LDNS_RDF_TYPE_UNKNOWN, 10, "\xfd\xe9\0\6hidden"));
    packet_add(query, LDNS_SECTION_ANSWER, "hidden.test. 1 A 198.51.100.1");
    packet_add(query, LDNS_SECTION_ADDITIONAL, "ok.test. 1 TXT hidden");
    rig_send(rig.sandbox.datagrams, packet_bytes(query));
    cr_assert_eq(ldns_pkt_get_rcode(rig_reply(rig.sandbox.datagrams)), LDNS_RCODE_NOERROR);

    struct slice after_id =
        SLICE("\1\0\0\1\0\0\0\0\0\1\2ok\4test\0\0\x1c\0\1\0\0\x29\x04\xd0\0\0\0\0");
    cr_assert_eq(upstream_received(), 1);
    cr_assert(slice_starts_with(slice_skip(upstream.last, 2), after_id));
    cr_assert_lt(slice_find(upstream.last, SLICE("hidden")), 0);
}

Test(dns_query, of_another_type_or_for_the_gateway_is_answered_locally)
{
    const ldns_rr_type types[] = {LDNS_RR_TYPE_HTTPS, LDNS_RR_TYPE_SVCB, LDNS_RR_TYPE_TXT,
                                  LDNS_RR_TYPE_CNAME, LDNS_RR_TYPE_ANY,  LDNS_RR_TYPE_AXFR};

    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        cr_assert_str_empty(answers_for("ok.test", types[i]));

    cr_assert_str_eq(answers_for("keyweir.internal", LDNS_RR_TYPE_A),
                     GATEWAY_ANSWER("keyweir.internal"));
    cr_assert_str_empty(answers_for("keyweir.internal", LDNS_RR_TYPE_AAAA));
    cr_assert_eq(upstream_received(), 0);
}

Test(dns_query, that_is_malformed_is_recorded_and_goes_nowhere)
{
    static const char oversized[5000];
    ldns_pkt *response = query_packet("ok.test", LDNS_RR_TYPE_A, 0);
    ldns_pkt *two = query_packet("ok.test", LDNS_RR_TYPE_A, 0);

    ldns_pkt_set_qr(response, true);
    packet_add(two, LDNS_SECTION_QUESTION, "hidden.test. IN A");
    const struct {
        struct slice message;
        bool is_answered;
    } cases[] = {
        {SLICE(""), false},
        {packet_bytes(response), false},
        {packet_bytes(two), true},
        {packet_bytes(query_packet("a\\.b.wild.test", LDNS_RR_TYPE_A, 0)), true},
        {SLICE("GET / HTTP/1.1\r\n\r\n"), true},
        {SLICE_OF_OBJECT(oversized), true},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct audit_event *event;

        rig_send(rig.sandbox.datagrams, cases[i].message);
        AWAIT(event = rig_event());
        cr_assert(event->facts.action == EVENT_DENIED &&
                  event->facts.reason == REASON_MALFORMED_REQUEST);
        cr_assert_eq(rig_is_readable(rig.sandbox.datagrams), cases[i].is_answered, "case %zu", i);
        if (cases[i].is_answered)
            cr_assert_neq(ldns_pkt_get_rcode(rig_reply(rig.sandbox.datagrams)), LDNS_RCODE_NOERROR);
    }
    cr_assert_eq(upstream_received(), 0);
}

Test(dns_query, fails_with_servfail_when_the_upstream_does)
{
    upstream.rcode = LDNS_RCODE_REFUSED;
    cr_assert_eq(ldns_pkt_get_rcode(rig_ask(&rig.sandbox, "ok.test", LDNS_RR_TYPE_A)),
                 LDNS_RCODE_SERVFAIL);

    const struct audit_event *event = rig_one_event();
    cr_assert(event->facts.action == EVENT_ALLOWED && event->facts.reason == REASON_LOOKUP_FAILED);

    upstream_stop();
    cr_assert_eq(ldns_pkt_get_rcode(rig_ask(&rig.sandbox, "a.wild.test", LDNS_RR_TYPE_A)),
                 LDNS_RCODE_SERVFAIL);
}

Test(dns_query, shows_only_addresses_that_the_sandbox_could_use)
{
    upstream_add("* 60 A 127.0.0.1");
    upstream_add("* 60 A " NODE_IPV4);
    upstream_add("* 60 A 198.51.100.1");
    upstream_add("* 60 AAAA ::1");
    upstream_add("* 60 AAAA " NODE_IPV6);
    upstream_add("* 60 AAAA 2001:db8:dead::1");
    upstream_add("* 60 AAAA 2001:db8::1");

    cr_assert_str_eq(answers_for("ok.test", LDNS_RR_TYPE_A), "ok.test. A 198.51.100.1\n");
    cr_assert_str_eq(answers_for("inside.test", LDNS_RR_TYPE_A),
                     "inside.test. A " NODE_IPV4 "\ninside.test. A 198.51.100.1\n");
    cr_assert_str_eq(answers_for("inside.test", LDNS_RR_TYPE_AAAA),
                     "inside.test. AAAA 2001:db8::1\n");

    network_configure("route delete 2001:db8::/48\n");
    cr_assert_str_empty(answers_for("inside.test", LDNS_RR_TYPE_AAAA));
}

Test(dns_query, gets_the_gateway_when_every_address_is_hidden)
{
    upstream_add("ok.test. 60 CNAME private.test.");
    upstream_add("private.test. 60 A " NODE_IPV4);
    upstream_add("inside.test. 60 A 127.0.0.1");
    upstream_add("six.wild.test. 60 AAAA ::1");
    upstream_add("public.wild.test. 60 AAAA 2001:db8::1");

    cr_assert_str_eq(answers_for("ok.test", LDNS_RR_TYPE_A), GATEWAY_ANSWER("ok.test"));
    cr_assert_str_eq(answers_for("inside.test", LDNS_RR_TYPE_A), GATEWAY_ANSWER("inside.test"));
    cr_assert_str_eq(answers_for("six.wild.test", LDNS_RR_TYPE_A), GATEWAY_ANSWER("six.wild.test"));
    cr_assert_str_empty(answers_for("six.wild.test", LDNS_RR_TYPE_AAAA));
    cr_assert_str_empty(answers_for("public.wild.test", LDNS_RR_TYPE_A));
}

Test(dns_query, is_recorded_by_the_time_its_sandbox_is_gone)
{
    upstream.holds_a = true;
    rig_send(rig.sandbox.datagrams, packet_bytes(query_packet("ok.test", LDNS_RR_TYPE_A, 0)));
    AWAIT(upstream.count == 1);
    rig_send(rig.sandbox.datagrams, packet_bytes(query_packet("a.wild.test", LDNS_RR_TYPE_A, 0)));
    rig_send(rig.sandbox.datagrams, packet_bytes(query_packet("notok.test", LDNS_RR_TYPE_A, 0)));
    rig_remove(&rig.sandbox);

    cr_assert_eq(rig_event()->facts.reason, REASON_CLIENT_GONE);
    cr_assert_eq(rig_event()->facts.reason, REASON_CLIENT_GONE);
    cr_assert_eq(rig_one_event()->facts.reason, REASON_HOST_NOT_ALLOWED);
    cr_assert_eq(upstream_received(), 1);

    upstream_release();
    cr_assert_eq(ldns_pkt_get_rcode(rig_ask(&rig.neighbour, "ok.test", LDNS_RR_TYPE_A)),
                 LDNS_RCODE_NOERROR, "the late response harms nobody");
}

Test(dns_query, that_the_kernel_dropped_is_counted)
{
    static const char large[60000];
    const uint64_t sent = 200;
    uint64_t recorded = 0;
    uint64_t lost = 0;

    for (uint64_t i = 0; i < sent; i++)
        rig_send(rig.sandbox.datagrams, SLICE_OF_OBJECT(large));
    rig_remove(&rig.sandbox);

    for (const struct audit_event *event; (event = rig_event());) {
        recorded += event->facts.kind == EVENT_DNS;
        lost += event->facts.count;
    }
    cr_assert_gt(lost, 0);
    cr_assert_eq(recorded + lost, sent);
}
