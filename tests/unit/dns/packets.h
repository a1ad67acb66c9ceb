/* DNS messages for tests. What these return lasts until the test's process ends. */
#pragma once

#include <criterion/criterion.h>

#include "proxy/dns/wire.h"

#define TEST_QUERY_ID 0x1234

/* Frees a block or a packet at exit, and returns it. */
void *kept(void *block);
ldns_pkt *kept_packet(ldns_pkt *packet);

PRINTF_LIKE(1) const char *formatted(const char *format, ...);
struct hostname host_named(const char *text);
struct address address_named(const char *text);

/* `name` is as in a zone file. `edns_size` 0 means no EDNS. */
ldns_pkt *query_packet(const char *name, ldns_rr_type type, uint16_t edns_size);

/* Adds a record as a zone file would give it. */
void packet_add(ldns_pkt *packet, ldns_pkt_section section, const char *record);

struct slice packet_bytes(const ldns_pkt *packet);
ldns_pkt *packet_parse(struct slice bytes);

/* A line for each record of the answer section: OWNER TYPE DATA. */
const char *packet_answers(const ldns_pkt *packet);

/* The code of its Extended DNS Error, or -1. */
int packet_extended_error(const ldns_pkt *packet);
