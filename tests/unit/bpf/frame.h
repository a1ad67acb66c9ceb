/* Ethernet frames for the tc programs, built and checked without the code under test. */
#pragma once

#include <netinet/tcp.h>

#include "userspace/base/address.h"

#define FRAME_MAX_SIZE 512
#define FRAME_IP_OFFSET 14

struct frame {
    uint8_t bytes[FRAME_MAX_SIZE];
    size_t size;
};

struct segment {
    const char *source;
    const char *destination;
    uint8_t protocol;
    uint16_t source_port;
    uint16_t destination_port;
    uint8_t flags; /* TH_*; for ICMP, the type */
    uint32_t sequence;
    uint32_t acknowledged;
    const char *payload;
};

/* From 02:00:00:00:00:02 to 02:00:00:00:00:01, with valid checksums. */
struct frame frame_build(const struct segment *segment);

/* The same fields, read back. It fails the test if a checksum is wrong. */
struct parsed {
    struct address_text source;
    struct address_text destination;
    struct segment segment;
    const uint8_t *transport;
    size_t transport_size;
};
struct parsed frame_parse(const struct frame *frame);

/* The Internet checksum, before its complement. */
uint16_t frame_sum(const uint8_t *bytes, size_t size, uint32_t seed);
