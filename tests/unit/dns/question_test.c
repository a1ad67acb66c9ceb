#include "proxy/dns/question.h"

#include <string.h>

#include "proxy/dns/reply.h"
#include "tests/unit/dns/packets.h"

#define HEADER(questions, additional) "\x12\x34\x01\0\0" questions "\0\0\0\0\0" additional
#define OK_TEST "\2ok\4test\0"
#define A_IN "\0\1\0\1"
#define OPT "\0\0\x29\x04\xd0\0\0\0\0\0\0"

static int refusal_of(struct slice message)
{
    struct dns_question question;
    const struct dns_refusal *refusal = dns_question_parse(message, &question);

    return refusal ? (int)refusal->rcode : -1;
}

Test(dns_question, has_a_canonical_host_and_keeps_the_spelling)
{
    struct dns_question question;
    ldns_pkt *query = query_packet("_X-1.oK.TesT", LDNS_RR_TYPE_AAAA, 1400);

    cr_assert_null(dns_question_parse(packet_bytes(query), &question));
    cr_assert_str_eq(question.host.text, "_x-1.ok.test");
    cr_assert_arr_eq(question.name.bytes, "\4_X-1\2oK\4TesT", question.name.size);
    cr_assert_eq(question.type, LDNS_RR_TYPE_AAAA);
    cr_assert_eq(question.edns_size, 1400);
}

Test(dns_question, is_no_host_with_a_dot_or_odd_bytes_in_a_label)
{
    const char *names[] = {"a\\.ok.test.",  "ok\\.test.", "bad\\000.ok.test.",
                           "ok.test\\..",   "*.ok.test.", "\\195\\169.test.",
                           "198.51.100.7.", "[::1].",     "."};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        AUTO_BUFFER struct buffer shown = BUFFER(1024);
        struct dns_question question;
        struct slice query = packet_bytes(query_packet(names[i], LDNS_RR_TYPE_A, 0));
        const struct dns_refusal *refusal = dns_question_parse(query, &question);

        cr_assert(refusal && refusal->rcode == LDNS_RCODE_NXDOMAIN, "%s", names[i]);
        dns_question_format_name(&question, &shown);
        cr_assert_str_eq(buffer_string(&shown), names[i]);
    }
}

Test(dns_question, is_refused_with_the_code_that_fits)
{
    const struct {
        struct slice message;
        int rcode;
    } cases[] = {
        {SLICE(HEADER("\1", "\1") OK_TEST A_IN OPT), -1},
        {SLICE(HEADER("\0", "\0")), LDNS_RCODE_FORMERR},
        {SLICE(HEADER("\2", "\0") OK_TEST A_IN OK_TEST A_IN), LDNS_RCODE_FORMERR},
        {SLICE(HEADER("\1", "\2") OK_TEST A_IN OPT OPT), LDNS_RCODE_FORMERR},
        {SLICE(HEADER("\1", "\1") OK_TEST A_IN "\1x" OPT), LDNS_RCODE_FORMERR},
        {SLICE(HEADER("\1", "\0") OK_TEST A_IN "trailing"), LDNS_RCODE_FORMERR},
        {SLICE(HEADER("\1", "\0") "\xc0\x0c" A_IN), LDNS_RCODE_FORMERR},
        {SLICE(HEADER("\1", "\0") OK_TEST "\0\1\0\3"), LDNS_RCODE_REFUSED},
        {SLICE("\x12\x34\x28\0\0\1\0\0\0\0\0\0" OK_TEST A_IN), LDNS_RCODE_NOTIMPL},
        {SLICE(HEADER("\1", "\1") OK_TEST A_IN "\0\0\x29\x04\xd0\0\1\0\0\0\0"), 16},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        cr_expect_eq(refusal_of(cases[i].message), cases[i].rcode, "case %zu", i);
}

Test(dns_question, is_refused_wherever_it_is_cut)
{
    struct slice whole = SLICE(HEADER("\1", "\1") OK_TEST A_IN OPT);

    for (size_t size = 1; size < whole.size; size++) {
        AUTO_FREE char *exact = malloc(size);

        memcpy(exact, whole.data, size);
        cr_assert_eq(refusal_of((struct slice){exact, size}), LDNS_RCODE_FORMERR, "%zu", size);
    }
}

Test(dns_question, gets_a_readable_reply_or_none_whichever_byte_changes)
{
    static const char whole[] = HEADER("\1", "\1") OK_TEST A_IN OPT;
    size_t unreadable = 0;
    size_t replies = 0;

    for (size_t change = 0; change < (sizeof(whole) - 1) * 256; change++) {
        AUTO_BUFFER struct buffer out = BUFFER(DNS_MAX_REPLY_SIZE);
        char bytes[sizeof(whole) - 1];
        struct dns_question question;
        ldns_pkt *reply = NULL;

        memcpy(bytes, whole, sizeof(bytes));
        bytes[change / 256] = (char)change;
        dns_question_parse(SLICE_OF_OBJECT(bytes), &question);
        dns_question_format_name(&question, &out);
        dns_question_format_type(&question, &out);
        buffer_truncate(&out, 0);
        if (!question.deserves_reply)
            continue;

        replies++;
        unreadable +=
            dns_reply_write(&question, &(struct dns_reply){0}, LDNS_MIN_BUFLEN, &out) < 0 ||
            ldns_wire2pkt(&reply, (uint8_t *)out.data, out.size) != LDNS_STATUS_OK;
        ldns_pkt_free(reply);
    }
    cr_assert_eq(unreadable, 0);
    cr_assert_eq(replies, (sizeof(whole) - 1) * 256 - 128, "only responses go unanswered");
}
