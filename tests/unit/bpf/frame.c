#include "tests/unit/bpf/frame.h"

#include <criterion/criterion.h>
#include <string.h>

static void put(uint8_t *place, uint32_t value, size_t size)
{
    while (size-- > 0) {
        place[size] = (uint8_t)value;
        value >>= 8;
    }
}

static uint32_t get(const uint8_t *place, size_t size)
{
    uint32_t value = 0;

    for (size_t i = 0; i < size; i++)
        value = value << 8 | place[i];
    return value;
}

uint16_t frame_sum(const uint8_t *bytes, size_t size, uint32_t seed)
{
    for (size_t i = 0; i < size; i++)
        seed += i % 2 ? bytes[i] : (uint32_t)bytes[i] << 8;
    while (seed >> 16)
        seed = (seed & 0xffff) + (seed >> 16);
    return (uint16_t)seed;
}

static uint16_t transport_sum(const uint8_t *ip, bool v6, uint8_t protocol, size_t size)
{
    uint32_t pseudo = frame_sum(ip + (v6 ? 8 : 12), v6 ? 32 : 8, protocol + (uint32_t)size);

    return frame_sum(ip + (v6 ? 40 : 20), size, protocol == IPPROTO_ICMP ? 0 : pseudo);
}

/* Returns the header's size, and where its checksum is. */
static size_t put_transport(uint8_t *header, const struct segment *segment, size_t *checksum)
{
    if (segment->protocol != IPPROTO_TCP && segment->protocol != IPPROTO_UDP) {
        header[0] = segment->flags;
        *checksum = 2;
        return 8;
    }

    put(header, segment->source_port, 2);
    put(header + 2, segment->destination_port, 2);
    if (segment->protocol == IPPROTO_UDP) {
        put(header + 4, 8 + (uint32_t)slice_of(segment->payload).size, 2);
        *checksum = 6;
        return 8;
    }

    put(header + 4, segment->sequence, 4);
    put(header + 8, segment->acknowledged, 4);
    header[12] = 5 << 4;
    header[13] = segment->flags;
    put(header + 14, 65535, 2);
    *checksum = 16;
    return 20;
}

struct frame frame_build(const struct segment *segment)
{
    struct frame frame = {{2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2}};
    struct slice payload = slice_of(segment->payload ?: "");
    bool v6 = strchr(segment->source, ':');
    uint8_t *ip = frame.bytes + FRAME_IP_OFFSET;
    uint8_t *transport = ip + (v6 ? 40 : 20);
    struct address source;
    struct address destination;
    size_t checksum = 0;

    cr_assert(address_parse(slice_of(segment->source), &source));
    cr_assert(address_parse(slice_of(segment->destination), &destination));

    size_t size = put_transport(transport, segment, &checksum);
    memcpy(transport + size, payload.data, payload.size);
    size += payload.size;

    put(frame.bytes + 12, v6 ? 0x86dd : 0x0800, 2);
    if (v6) {
        ip[0] = 0x60;
        put(ip + 4, (uint32_t)size, 2);
        ip[6] = segment->protocol;
        ip[7] = 64;
        memcpy(ip + 8, source.bytes, 16);
        memcpy(ip + 24, destination.bytes, 16);
    } else {
        ip[0] = 0x45;
        put(ip + 2, 20 + (uint32_t)size, 2);
        ip[8] = 64;
        ip[9] = segment->protocol;
        memcpy(ip + 12, source.bytes + 12, 4);
        memcpy(ip + 16, destination.bytes + 12, 4);
        put(ip + 10, ~(uint32_t)frame_sum(ip, 20, 0), 2);
    }

    put(transport + checksum, ~(uint32_t)transport_sum(ip, v6, segment->protocol, size), 2);
    frame.size = (size_t)(transport - frame.bytes) + size;
    return frame;
}

static struct address_text read_address(const uint8_t *place, bool v6)
{
    struct address address = address_from_v4(get(place, 4));

    if (v6)
        memcpy(address.bytes, place, 16);
    return address_format(&address);
}

struct parsed frame_parse(const struct frame *frame)
{
    const uint8_t *ip = frame->bytes + FRAME_IP_OFFSET;
    bool v6 = ip[0] >> 4 == 6;
    const uint8_t *transport = ip + (v6 ? 40 : 20);
    struct parsed parsed = {
        .source = read_address(ip + (v6 ? 8 : 12), v6),
        .destination = read_address(ip + (v6 ? 24 : 16), v6),
        .segment = {.protocol = ip[v6 ? 6 : 9],
                    .source_port = (uint16_t)get(transport, 2),
                    .destination_port = (uint16_t)get(transport + 2, 2),
                    .sequence = get(transport + 4, 4),
                    .acknowledged = get(transport + 8, 4),
                    .flags = transport[13]},
        .transport = transport,
        .transport_size = v6 ? get(ip + 4, 2) : get(ip + 2, 2) - 20,
    };

    cr_assert_eq((size_t)(transport - frame->bytes) + parsed.transport_size, frame->size);
    cr_assert(v6 || frame_sum(ip, 20, 0) == 0xffff, "the IP checksum is wrong");
    cr_assert_eq(transport_sum(ip, v6, parsed.segment.protocol, parsed.transport_size), 0xffff,
                 "the transport checksum is wrong");
    return parsed;
}
