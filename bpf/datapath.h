/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The verdict on every frame. No frame from a sandbox is ever passed to the host's stack: it goes
 * to the gateway, comes back as a refusal, or is dropped. An empty map therefore opens nothing.
 */
#pragma once

#include <linux/if_packet.h>

#include "bpf/flow.h"
#include "bpf/opening.h"
#include "bpf/record.h"
#include "bpf/refusal.h"

#define ICMP4_ECHO_REQUEST 8
#define ICMP6_ECHO_REQUEST 128

static __always_inline __u32 gateway_ifindex(void)
{
    __u32 only = 0;
    __u32 *ifindex = bpf_map_lookup_elem(&gateway_link, &only);

    return ifindex ? *ifindex : 0;
}

static __always_inline void sender_of(struct __sk_buff *skb, struct actor *sender)
{
    struct bpf_sock *socket = skb->sk;
    struct actor *actor = NULL;

    if (socket)
        socket = bpf_sk_fullsock(socket);
    if (socket)
        actor = bpf_sk_storage_get(&socket_actors, socket, NULL, 0);

    *sender = actor ? *actor : (struct actor){0};
}

/* What a kernel sends by itself is dropped and counted, but is nobody's attempt to get out. */
static __always_inline bool is_housekeeping(struct __sk_buff *skb, const struct packet *packet)
{
    __u8 type = 0;

    switch (packet->protocol) {
    case IPPROTO_ICMP:
    case IPPROTO_ICMPV6:
        bpf_skb_load_bytes(skb, transport_offset(packet), &type, sizeof(type));
        return type != (packet->v6 ? ICMP6_ECHO_REQUEST : ICMP4_ECHO_REQUEST);
    case IPPROTO_IGMP:
    case IPPROTO_HOPOPTS:
        return packet_is_multicast(packet);
    default:
        return skb->protocol == bpf_htons(ETH_P_ARP);
    }
}

static __noinline void record_denial(struct __sk_buff *skb, const struct packet *packet,
                                     __u32 sandbox, enum reason reason, __u32 entry)
{
    struct denial_record record = {
        .destination = packet->destination,
        .port = bpf_ntohs(packet->destination_port),
        .protocol = packet->protocol,
        .reason = reason,
        .entry = entry,
    };

    record_begin(&record.header, RECORD_DENIAL, sandbox);
    sender_of(skb, &record.header.actor);
    if (record.header.actor.key.pid || !is_housekeeping(skb, packet))
        record_send(&record.header, sizeof(record), RING_SHARE_DENIALS);
}

/* UDP has no opening packet: a relayed flow stays open, past its grant, until it falls idle. */
static __always_inline struct flow *find_open_flow(const struct packet *packet,
                                                   struct flow_key *key)
{
    struct flow *flow = bpf_map_lookup_elem(&flows, key);

    if (!flow || packet->protocol == IPPROTO_TCP)
        return flow;
    if (flow->passage != PASSAGE_RELAYED || bpf_ktime_get_coarse_ns() >= flow->deadline)
        return NULL;
    return flow;
}

static __always_inline struct flow *admit(struct __sk_buff *skb, struct packet *packet,
                                          const struct rule_set *rules, struct sandbox_state *state,
                                          struct flow_key *key)
{
    struct opening opening = {0};
    struct flow *flow = NULL;

    judge_opening(packet, rules, &opening);
    if (opening.passage != PASSAGE_DENIED) {
        flow = flow_open(state, key);
        opening.reason = REASON_QUOTA_EXCEEDED;
    }
    if (!flow) {
        record_denial(skb, packet, key->sandbox, opening.reason, opening.entry);
        return NULL;
    }

    sender_of(skb, &flow->actor);
    flow->guest = packet->source;
    flow->closed = 0;
    flow->passage = opening.passage;
    packet_reply_macs(skb, flow->macs);
    return flow;
}

static __always_inline int send_to_gateway(struct __sk_buff *skb, struct packet *packet,
                                           __u32 sandbox)
{
    struct address alias = {.words = {bpf_htonl(ALIAS_PREFIX_V6), 0, 0, bpf_htonl(sandbox)}};

    if (!packet->v6)
        address_set_v4(&alias, bpf_htonl(ALIAS_PREFIX_V4 | sandbox));

    if (packet_set_address(skb, packet, END_SOURCE, &alias) < 0 ||
        bpf_skb_change_type(skb, PACKET_HOST) < 0)
        return TC_ACT_SHOT;
    return (int)bpf_redirect_peer(gateway_ifindex(), 0);
}

/* On the ingress of a sandbox's host-side interface. */
SEC("tc")
int from_sandbox(struct __sk_buff *skb)
{
    __u32 ifindex = skb->ifindex;
    struct rule_set *rules = bpf_map_lookup_elem(&interfaces, &ifindex);
    if (!rules)
        return TC_ACT_SHOT;

    struct flow_key key = {.sandbox = rules->sandbox};
    struct sandbox_state *state = bpf_map_lookup_elem(&sandboxes, &key.sandbox);
    if (!state)
        return TC_ACT_SHOT;

    struct packet packet = {0};
    enum packet_form form = packet_read(skb, &packet);
    if (form != PACKET_PLAIN) {
        __sync_fetch_and_add(&state->dropped_packets, 1);
        if (form != PACKET_LATER_FRAGMENT)
            record_denial(
                skb, &packet, key.sandbox,
                form == PACKET_NOT_IP ? REASON_PROTOCOL_NOT_ALLOWED : REASON_MALFORMED_PACKET, 0);
        return TC_ACT_SHOT;
    }

    key.destination = packet.destination;
    key.source_port = packet.source_port;
    key.destination_port = packet.destination_port;
    key.protocol = packet.protocol;

    bool opens_tcp = packet_opens_tcp(&packet);
    struct flow *flow = opens_tcp ? NULL : find_open_flow(&packet, &key);
    if (!flow && (opens_tcp || packet.protocol != IPPROTO_TCP))
        flow = admit(skb, &packet, rules, state, &key);
    if (!flow) {
        __sync_fetch_and_add(&state->dropped_packets, 1);
        return packet_refuse(skb, &packet);
    }

    flow_refresh(flow, &packet, FLOW_CLOSED_BY_GUEST);
    return send_to_gateway(skb, &packet, key.sandbox);
}

/* On its egress: only the gateway's replies and our own refusals may go in. */
SEC("tc")
int to_sandbox(struct __sk_buff *skb)
{
    __u32 came_from = skb->ingress_ifindex;

    if (came_from && (came_from == skb->ifindex || came_from == gateway_ifindex()))
        return TC_ACT_OK;
    return TC_ACT_SHOT;
}

/* On the ingress of the gateway's link. */
SEC("tc")
int from_gateway(struct __sk_buff *skb)
{
    struct packet packet = {0};

    if (packet_read(skb, &packet) != PACKET_PLAIN)
        return TC_ACT_SHOT;

    struct flow_key key = {
        .destination = packet.source,
        .sandbox = bpf_ntohl(packet.destination.words[3]) & SANDBOX_ID_MASK,
        .source_port = packet.destination_port,
        .destination_port = packet.source_port,
        .protocol = packet.protocol,
    };
    struct flow *flow = bpf_map_lookup_elem(&flows, &key);
    struct sandbox_state *state = bpf_map_lookup_elem(&sandboxes, &key.sandbox);
    if (!flow || !state)
        return TC_ACT_SHOT;

    struct address guest = flow->guest;
    flow_refresh(flow, &packet, FLOW_CLOSED_BY_GATEWAY);
    if (packet_set_address(skb, &packet, END_DESTINATION, &guest) < 0 ||
        bpf_skb_store_bytes(skb, 0, flow->macs, sizeof(flow->macs), 0) < 0)
        return TC_ACT_SHOT;
    return (int)bpf_redirect(state->ifindex, 0);
}

/* In the gateway: every port leads to the proxy. Without a listener the kernel resets. */
SEC("sk_lookup")
int pick_listener(struct bpf_sk_lookup *lookup)
{
    __u32 slot = lookup->protocol == IPPROTO_TCP ? LISTENER_TCP : LISTENER_UDP;

    if (slot == LISTENER_UDP && lookup->local_port == DNS_PORT)
        return SK_PASS;

    struct bpf_sock *socket = bpf_map_lookup_elem(&listener, &slot);
    if (!socket)
        return SK_DROP;

    long err = bpf_sk_assign(lookup, socket, 0);
    bpf_sk_release(socket);
    return err < 0 ? SK_DROP : SK_PASS;
}
