/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* May a packet open a flow, and is that flow inspected or relayed? Its payload never matters. */
#pragma once

#include "bpf/maps.h"
#include "bpf/packet.h"

struct opening {
    __u32 passage;
    __u32 reason; /* these two are for PASSAGE_DENIED */
    __u32 entry;
};

/* An address that the gateway would not take as its own, so that the sender would only wait. */
static __always_inline bool is_unroutable(const struct packet *packet)
{
    const __be32 *words = packet->destination.words;

    return packet_is_multicast(packet) ||
           (packet->v6 && words[0] == bpf_htonl(ALIAS_PREFIX_V6) && !(words[1] | words[2]));
}

static __always_inline bool is_for_gateway(const struct packet *packet, __u32 mask)
{
    return !packet->v6 &&
           (packet->destination.words[3] & bpf_htonl(mask)) == bpf_htonl(GATEWAY_ADDRESS_V4 & mask);
}

static __always_inline struct range_rule *find_range(struct range_key *key)
{
    __u16 port = key->target.port.port;
    struct range_rule *for_port = bpf_map_lookup_elem(&ranges, key);

    key->target.port.port = 0;
    struct range_rule *for_all = bpf_map_lookup_elem(&ranges, key);
    key->target.port.port = port;

    return for_port && (!for_all || for_port->rank > for_all->rank) ? for_port : for_all;
}

/* A range that denies, or that is inspected, outranks a grant. */
static __always_inline void judge_address(const struct packet *packet, struct range_key *key,
                                          struct opening *opening)
{
    struct range_rule *range =
        is_for_gateway(packet, GATEWAY_NETWORK_MASK) ? NULL : find_range(key);
    if (range) {
        *opening = (struct opening){range->passage, REASON_DENIED_BY_RULE, range->entry};
        return;
    }

    __u64 *end = bpf_map_lookup_elem(&grants, &key->target);
    if (end && bpf_ktime_get_boot_ns() < *end)
        opening->passage = PASSAGE_RELAYED;
    else if (end)
        opening->reason = REASON_GRANT_EXPIRED;
}

/* Not static, so that the verifier checks it once and not on each path that leads here. */
__noinline int judge_opening(const struct packet *packet, const struct rule_set *rules,
                             struct opening *opening)
{
    if (!packet || !rules || !opening)
        return 0;

    bool is_tcp = packet->protocol == IPPROTO_TCP;
    __u16 port = bpf_ntohs(packet->destination_port);

    *opening = (struct opening){PASSAGE_DENIED, REASON_PROTOCOL_NOT_ALLOWED};
    if (!is_tcp && packet->protocol != IPPROTO_UDP)
        return 0;

    struct range_key key = {
        .bits = RANGE_KEY_FIXED_BITS + 8 * sizeof(struct address),
        .is_v6 = packet->v6,
        .target = {{*rules, port, packet->protocol}, packet->destination},
    };
    __u8 *listed = bpf_map_lookup_elem(&ports, &key.target.port);
    __u8 passages = listed ? *listed : 0;

    if (port == DNS_PORT || (is_tcp && port == GATEWAY_HTTP_PORT && is_for_gateway(packet, ~0u)))
        passages = PASSAGE_INSPECTED;
    if (passages)
        opening->reason = REASON_HOST_NOT_ALLOWED;
    else if (is_tcp)
        opening->reason = REASON_PORT_NOT_ALLOWED;
    if (is_unroutable(packet))
        return 0;

    if (passages != PASSAGE_INSPECTED)
        judge_address(packet, &key, opening);

    /* Nothing but the policy's own ports is ever relayed, whatever the proxy has granted. */
    opening->passage &= passages;

    /* The proxy decides on the name there, and explains a denial in a response. */
    if (opening->passage == PASSAGE_DENIED)
        opening->passage = passages & PASSAGE_INSPECTED;
    return 0;
}
