#include "proxy/dns/reply.h"

#include <sys/param.h>

#define RCODE_HEADER_BITS 4
#define ERROR_TEXT_MAX_SIZE 128

/* An address record, but for the address: a pointer to its owner, type, class, TTL and length. */
#define RECORD_OVERHEAD 12

DEFINE_AUTO(packet, ldns_pkt *, ldns_pkt_free)
DEFINE_AUTO(record, ldns_rr *, ldns_rr_free)

size_t dns_reply_datagram_limit(const struct dns_question *question)
{
    return MIN(MAX(question->edns_size, LDNS_MIN_BUFLEN), DNS_MAX_DATAGRAM_SIZE);
}

static ldns_rr *record_new(const ldns_rdf *owner, uint16_t type)
{
    AUTO(record) ldns_rr *record = ldns_rr_new();
    if (!record)
        return NULL;

    ldns_rr_set_owner(record, ldns_rdf_clone(owner));
    ldns_rr_set_type(record, type);
    return ldns_rr_owner(record) ? MOVE(record) : NULL;
}

/* Takes the record, which may be NULL. */
static bool add_record(ldns_pkt *packet, ldns_pkt_section section, ldns_rr *record)
{
    if (record && ldns_pkt_push_rr(packet, section, record))
        return true;

    ldns_rr_free(record);
    return false;
}

static bool add_question(ldns_pkt *packet, const ldns_rdf *name,
                         const struct dns_question *question)
{
    ldns_rr *record = record_new(name, question->type);

    if (record)
        ldns_rr_set_class(record, question->class);
    return add_record(packet, LDNS_SECTION_QUESTION, record);
}

/* Takes the data, which may be NULL. */
static bool add_answer(ldns_pkt *packet, const ldns_rdf *owner, uint16_t type, uint32_t ttl,
                       ldns_rdf *data)
{
    AUTO(record) ldns_rr *record = record_new(owner, type);

    if (!record || !data || !ldns_rr_push_rdf(record, data)) {
        ldns_rdf_deep_free(data);
        return false;
    }

    ldns_rr_set_ttl(record, ttl);
    return add_record(packet, LDNS_SECTION_ANSWER, MOVE(record));
}

static bool add_address(ldns_pkt *packet, const ldns_rdf *owner, uint32_t ttl,
                        const struct address *address)
{
    if (address_is_v4(address))
        return add_answer(
            packet, owner, LDNS_RR_TYPE_A, ttl,
            ldns_rdf_new_frm_data(LDNS_RDF_TYPE_A, LDNS_IP4ADDRLEN, &address->words[3]));

    return add_answer(packet, owner, LDNS_RR_TYPE_AAAA, ttl,
                      ldns_rdf_new_frm_data(LDNS_RDF_TYPE_AAAA, LDNS_IP6ADDRLEN, address->bytes));
}

static bool add_answers(ldns_pkt *packet, const ldns_rdf *owner, const struct dns_answer *answer)
{
    for (size_t i = 0; i < answer->alias_count; i++) {
        ldns_rdf *target = ldns_dname_new_frm_str(answer->aliases[i].text);

        if (!add_answer(packet, owner, LDNS_RR_TYPE_CNAME, answer->ttl, target))
            return false;
        owner = target;
    }

    for (size_t i = 0; i < answer->address_count; i++) {
        if (!add_address(packet, owner, answer->ttl, &answer->addresses[i]))
            return false;
    }
    return true;
}

static ldns_rdf *extended_error_option(const struct dns_reply *reply)
{
    AUTO_BUFFER struct buffer option = BUFFER(LDNS_MIN_BUFLEN);
    struct slice text = slice_head(slice_of(reply->error_text), ERROR_TEXT_MAX_SIZE);
    uint16_t head[] = {htons(LDNS_EDNS_EDE), htons(sizeof(reply->error_code) + text.size),
                       htons(reply->error_code)};

    buffer_append(&option, SLICE_OF_OBJECT(head));
    buffer_append(&option, text);
    return option.failed ? NULL
                         : ldns_rdf_new_frm_data(LDNS_RDF_TYPE_UNKNOWN, option.size, option.data);
}

static void set_header(ldns_pkt *packet, const struct dns_question *question,
                       const struct dns_reply *reply)
{
    ldns_pkt_set_id(packet, question->id);
    ldns_pkt_set_qr(packet, true);
    ldns_pkt_set_opcode(packet, question->opcode);
    ldns_pkt_set_rd(packet, question->recursion_desired);
    ldns_pkt_set_ra(packet, true);
    ldns_pkt_set_cd(packet, question->checking_disabled);
    ldns_pkt_set_rcode(packet, reply->rcode & LDNS_RCODE_MASK);
    if (!question->has_edns)
        return;

    ldns_pkt_set_edns_udp_size(packet, DNS_MAX_DATAGRAM_SIZE);
    ldns_pkt_set_edns_extended_rcode(packet, reply->rcode >> RCODE_HEADER_BITS);
    ldns_pkt_set_edns_do(packet, question->dnssec_ok);
    if (reply->error_text)
        ldns_pkt_set_edns_data(packet, extended_error_option(reply));
}

static ldns_pkt *packet_new(const struct dns_question *question, const struct dns_reply *reply)
{
    AUTO(packet) ldns_pkt *packet = ldns_pkt_new();
    if (!packet)
        return NULL;

    set_header(packet, question, reply);
    if (question->name.size == 0)
        return MOVE(packet);

    AUTO(rdf) ldns_rdf *name = dns_name_to_rdf(&question->name);
    if (!name || !add_question(packet, name, question) ||
        !add_answers(packet, name, &reply->answer))
        return NULL;

    return MOVE(packet);
}

/* Drops records from the end, to save about `excess` bytes. False if there are none. */
static bool truncate_answers(ldns_pkt *packet, size_t excess)
{
    ldns_rr_list *answers = ldns_pkt_answer(packet);

    if (ldns_rr_list_rr_count(answers) == 0)
        return false;

    for (size_t saved = 0; saved < excess && ldns_rr_list_rr_count(answers) > 0;) {
        AUTO(record) ldns_rr *last = ldns_rr_list_pop_rr(answers);

        saved += RECORD_OVERHEAD + ldns_rdf_size(ldns_rr_rdf(last, 0));
    }

    ldns_pkt_set_ancount(packet, (uint16_t)ldns_rr_list_rr_count(answers));
    ldns_pkt_set_tc(packet, true);
    return true;
}

int dns_reply_write(const struct dns_question *question, const struct dns_reply *reply,
                    size_t limit, struct buffer *out)
{
    AUTO(packet) ldns_pkt *packet = packet_new(question, reply);
    if (!packet)
        return -ENOMEM;

    for (;;) {
        AUTO_FREE uint8_t *wire = NULL;
        size_t size = 0;

        if (ldns_pkt2wire(&wire, packet, &size) != LDNS_STATUS_OK)
            return -ENOMEM;
        if (size <= limit) {
            buffer_append(out, (struct slice){(const char *)wire, size});
            return out->failed ? -ENOMEM : 0;
        }
        if (!truncate_answers(packet, size - limit))
            return -EMSGSIZE;
    }
}
