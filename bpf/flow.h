/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The flow table: the way back from the gateway, and who opened each connection. Each entry has a
 * timer that removes it, so the table needs no process to stay within a sandbox's quota.
 */
#pragma once

#include "bpf/maps.h"
#include "bpf/packet.h"

#define CLOCK_MONOTONIC 1
#define SECONDS 1000000000ull

#define FLOW_SWEEP (5 * SECONDS)
#define FLOW_IDLE_DNS (15 * SECONDS) /* longer than a lookup can take */
#define FLOW_IDLE_UDP (RELAYED_UDP_IDLE_SECONDS * SECONDS)
#define FLOW_IDLE_TCP (600 * SECONDS) /* the proxy's keep-alives refresh a silent connection */
#define FLOW_IDLE_CLOSED (5 * SECONDS)
#define FLOW_CLOSED (FLOW_CLOSED_BY_GUEST | FLOW_CLOSED_BY_GATEWAY)

static int flow_sweep(void *map, struct flow_key *key, struct flow *flow)
{
    __u32 sandbox = key->sandbox;
    struct sandbox_state *state = bpf_map_lookup_elem(&sandboxes, &sandbox);

    if (state && bpf_ktime_get_coarse_ns() < flow->deadline) {
        bpf_timer_start(&flow->timer, FLOW_SWEEP, 0);
        return 0;
    }

    if (bpf_map_delete_elem(&flows, key) == 0 && state)
        __sync_fetch_and_add(&state->flows, -1);
    return 0;
}

/* The flow for this key, made if need be. NULL when the sandbox has used its quota. */
static __always_inline struct flow *flow_open(struct sandbox_state *state, struct flow_key *key)
{
    static const struct flow blank;

    struct flow *flow = bpf_map_lookup_elem(&flows, key);
    if (flow || state->flows >= SANDBOX_MAX_FLOWS)
        return flow;

    bool made = bpf_map_update_elem(&flows, key, &blank, BPF_NOEXIST) == 0;
    flow = bpf_map_lookup_elem(&flows, key);
    if (!flow || !made)
        return flow;

    if (bpf_timer_init(&flow->timer, &flows, CLOCK_MONOTONIC) < 0 ||
        bpf_timer_set_callback(&flow->timer, flow_sweep) < 0 ||
        bpf_timer_start(&flow->timer, FLOW_SWEEP, 0) < 0) {
        bpf_map_delete_elem(&flows, key);
        return NULL;
    }

    __sync_fetch_and_add(&state->flows, 1);
    return flow;
}

/* Notes a packet from one side, which is a FLOW_CLOSED_BY_* bit. */
static __always_inline void flow_refresh(struct flow *flow, const struct packet *packet, __u32 side)
{
    __u64 idle = flow->passage == PASSAGE_RELAYED ? FLOW_IDLE_UDP : FLOW_IDLE_DNS;

    if (packet->protocol == IPPROTO_TCP) {
        if (packet->tcp.flags & (TCP_FIN | TCP_RST))
            flow->closed |= packet->tcp.flags & TCP_RST ? FLOW_CLOSED : side;
        idle = flow->closed == FLOW_CLOSED ? FLOW_IDLE_CLOSED : FLOW_IDLE_TCP;
    }
    flow->deadline = bpf_ktime_get_coarse_ns() + idle;
}
