#include "tests/unit/dns/packets.h"

#include <stdarg.h>
#include <stdio.h>

#include "userspace/base/buffer.h"

#define OPTION_HEADER_SIZE 4

static void free_block(int status, void *block)
{
    free(block);
}

static void free_packet(int status, void *packet)
{
    ldns_pkt_free(packet);
}

void *kept(void *block)
{
    cr_assert_not_null(block);
    on_exit(free_block, block);
    return block;
}

ldns_pkt *kept_packet(ldns_pkt *packet)
{
    cr_assert_not_null(packet);
    on_exit(free_packet, packet);
    return packet;
}

const char *formatted(const char *format, ...)
{
    va_list arguments;
    char *text = NULL;

    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return kept(size < 0 ? NULL : text);
}

struct hostname host_named(const char *text)
{
    struct hostname host;

    cr_assert(hostname_parse(slice_of(text), &host), "%s", text);
    return host;
}

struct address address_named(const char *text)
{
    struct address address;

    cr_assert(address_parse(slice_of(text), &address), "%s", text);
    return address;
}

ldns_pkt *query_packet(const char *name, ldns_rr_type type, uint16_t edns_size)
{
    ldns_pkt *packet = NULL;

    ldns_pkt_query_new_frm_str(&packet, name, type, LDNS_RR_CLASS_IN, LDNS_RD);
    ldns_pkt_set_id(kept_packet(packet), TEST_QUERY_ID);
    ldns_pkt_set_edns_udp_size(packet, edns_size);
    return packet;
}

void packet_add(ldns_pkt *packet, ldns_pkt_section section, const char *record)
{
    ldns_rr *parsed = NULL;

    if (section == LDNS_SECTION_QUESTION)
        ldns_rr_new_question_frm_str(&parsed, record, NULL, NULL);
    else
        ldns_rr_new_frm_str(&parsed, record, 0, NULL, NULL);
    cr_assert(parsed && ldns_pkt_push_rr(packet, section, parsed), "%s", record);
}

struct slice packet_bytes(const ldns_pkt *packet)
{
    uint8_t *wire = NULL;
    size_t size = 0;

    ldns_pkt2wire(&wire, packet, &size);
    return (struct slice){kept(wire), size};
}

ldns_pkt *packet_parse(struct slice bytes)
{
    ldns_pkt *packet = NULL;

    ldns_wire2pkt(&packet, (const uint8_t *)bytes.data, bytes.size);
    return kept_packet(packet);
}

const char *packet_answers(const ldns_pkt *packet)
{
    AUTO_BUFFER struct buffer text = BUFFER(UINT16_MAX);

    for (size_t i = 0; i < ldns_pkt_ancount(packet); i++) {
        const ldns_rr *record = ldns_rr_list_rr(ldns_pkt_answer(packet), i);
        AUTO_FREE char *owner = ldns_rdf2str(ldns_rr_owner(record));
        AUTO_FREE char *type = ldns_rr_type2str(ldns_rr_get_type(record));
        AUTO_FREE char *data = ldns_rdf2str(ldns_rr_rdf(record, 0));

        buffer_format(&text, "%s %s %s\n", owner, type, data);
    }
    return formatted("%s", buffer_string(&text));
}

int packet_extended_error(const ldns_pkt *packet)
{
    const ldns_rdf *options = ldns_pkt_edns_data(packet);

    if (!options || ldns_read_uint16(ldns_rdf_data(options)) != LDNS_EDNS_EDE)
        return -1;
    return ldns_read_uint16(ldns_rdf_data(options) + OPTION_HEADER_SIZE);
}
