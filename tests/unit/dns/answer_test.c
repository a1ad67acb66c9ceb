#include "proxy/dns/answer.h"

#include <string.h>

#include "tests/unit/dns/packets.h"

#define SOA(ttl, minimum) ("test. " #ttl " SOA ns.test. admin.test. 1 2 3 4 " #minimum)

static struct dns_answer_storage storage;

static ldns_pkt *response_with(const char *const *records)
{
    ldns_pkt *response = query_packet("ok.test", LDNS_RR_TYPE_A, 0);

    ldns_pkt_set_qr(response, true);
    for (; *records; records++)
        packet_add(response, strstr(*records, "SOA") ? LDNS_SECTION_AUTHORITY : LDNS_SECTION_ANSWER,
                   *records);
    return response;
}

#define RESPONSE(...) response_with((const char *const[]){__VA_ARGS__, NULL})

static struct dns_answer parse(const ldns_pkt *response, enum dns_family family)
{
    struct hostname name = host_named("ok.test");

    return dns_answer_parse(packet_bytes(response), &name, family, &storage);
}

static const char *text_of(struct dns_answer answer)
{
    AUTO_BUFFER struct buffer text = BUFFER(UINT16_MAX);
    AUTO_FREE struct dns_answer *copy = dns_answer_copy(&answer);

    dns_answer_format(copy, &text);
    return formatted("%s", buffer_string(&text));
}

Test(dns_answer, holds_only_the_chain_in_whatever_order_it_came)
{
    ldns_pkt *response = RESPONSE("Edge.test. 90 A 198.51.100.1", "other.test. 1 A 198.51.100.2",
                                  "cdn.test. 30 CNAME edge.test.", "OK.test. 60 CNAME CDN.test.",
                                  "ok.test. 1 A 198.51.100.3", "edge.test. 1 AAAA 2001:db8::1",
                                  "edge.test. 1 CH A 198.51.100.4");

    packet_add(response, LDNS_SECTION_ADDITIONAL, "edge.test. 1 A 198.51.100.5");
    cr_assert_str_eq(text_of(parse(response, DNS_IPV4)),
                     "CNAME 30 cdn.test\nCNAME 30 edge.test\nA 30 198.51.100.1\n");
}

Test(dns_answer, leaves_out_mapped_addresses)
{
    ldns_pkt *response =
        RESPONSE("ok.test. 5 AAAA ::ffff:198.51.100.1", "ok.test. 5 AAAA 2001:db8::1");

    cr_assert_str_eq(text_of(parse(response, DNS_IPV6)), "AAAA 5 2001:db8::1\n");
}

Test(dns_answer, fails_on_a_loop_an_odd_target_or_an_error)
{
    ldns_pkt *error = RESPONSE("ok.test. 5 A 198.51.100.1");
    ldns_pkt *responses[] = {
        RESPONSE("ok.test. 5 CNAME a.test.", "a.test. 5 CNAME ok.test."),
        RESPONSE("ok.test. 5 CNAME a\\.b.test."),
        error,
    };

    ldns_pkt_set_rcode(error, LDNS_RCODE_NOTIMPL);
    for (size_t i = 0; i < ARRAY_SIZE(responses); i++)
        cr_expect_eq(parse(responses[i], DNS_IPV4).outcome, DNS_FAILED, "case %zu", i);
}

Test(dns_answer, fails_wherever_it_is_cut)
{
    struct hostname name = host_named("ok.test");
    struct slice whole =
        packet_bytes(RESPONSE("ok.test. 5 CNAME a.test.", "a.test. 5 A 198.51.100.1"));

    for (size_t size = 1; size < whole.size; size++) {
        AUTO_FREE char *exact = malloc(size);

        memcpy(exact, whole.data, size);
        cr_assert_eq(
            dns_answer_parse((struct slice){exact, size}, &name, DNS_IPV4, &storage).outcome,
            DNS_FAILED, "%zu", size);
    }
}

Test(dns_answer, never_takes_an_unrelated_address_whichever_byte_changes)
{
    struct hostname name = host_named("ok.test");
    struct slice whole =
        packet_bytes(RESPONSE("ok.test. 5 CNAME a.test.", "a.test. 5 A 198.51.100.1",
                              "unrelated.invalid. 5 A 203.0.113.66", SOA(5, 5)));
    struct address unrelated = address_named("203.0.113.66");
    AUTO_FREE char *bytes = malloc(whole.size);
    size_t taken = 0;

    for (size_t change = 0; change < whole.size * 256; change++) {
        memcpy(bytes, whole.data, whole.size);
        bytes[change / 256] = (char)change;

        struct dns_answer answer =
            dns_answer_parse((struct slice){bytes, whole.size}, &name, DNS_IPV4, &storage);
        for (size_t i = 0; i < answer.address_count; i++)
            taken += address_equal(&answer.addresses[i], &unrelated);
    }
    cr_assert_eq(taken, 0);
}

Test(dns_answer, bounds_its_lifetime)
{
    const struct {
        ldns_pkt *response;
        uint32_t ttl;
    } cases[] = {
        {RESPONSE("ok.test. 999999 A 198.51.100.1"), DNS_MAX_TTL},
        {RESPONSE("ok.test. 2147483648 A 198.51.100.1"), 0},
        {RESPONSE(SOA(40, 20)), 20},
        {RESPONSE(SOA(10, 20)), 10},
        {RESPONSE(SOA(9999, 9999)), DNS_MAX_NEGATIVE_TTL},
        {RESPONSE("ok.test. 5 CNAME a.test.", SOA(40, 20)), 5},
        {RESPONSE("other.test. 60 A 198.51.100.1"), 0},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        cr_expect_eq(parse(cases[i].response, DNS_IPV4).ttl, cases[i].ttl, "case %zu", i);
}

Test(dns_answer, bounds_its_addresses)
{
    ldns_pkt *response = RESPONSE("ok.test. 5 A 198.51.100.0");

    for (int i = 1; i < 2 * DNS_MAX_ADDRESSES; i++)
        packet_add(response, LDNS_SECTION_ANSWER, formatted("ok.test. 5 A 198.51.100.%d", i));
    cr_assert_eq(parse(response, DNS_IPV4).address_count, DNS_MAX_ADDRESSES);
}
