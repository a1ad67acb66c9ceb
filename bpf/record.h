/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Sending records to the exporter. Nothing waits for room: what does not fit is counted. */
#pragma once

#include "bpf/budget.h"

/*
 * How many eighths of the ring, and of a sandbox's budget, each kind may use, so that a flood of
 * one leaves room for the graver. Anyone can send inbound packets, so they rank low.
 */
#define RING_SHARE_FILES 5
#define RING_SHARE_INBOUND 6
#define RING_SHARE_PROCESSES 7
#define RING_SHARE_FLOWS 7
#define RING_SHARE_DENIALS BUDGET_WHOLE

static __always_inline void record_begin(struct record_header *header, enum record_kind kind,
                                         __u32 sandbox)
{
    header->kind = kind;
    header->flags = 0;
    header->sandbox = sandbox;
    header->time = bpf_ktime_get_boot_ns();
}

static __always_inline void record_count_lost(__u32 sandbox)
{
    struct sandbox_state *state = find_state(sandbox);

    if (state)
        __sync_fetch_and_add(&state->lost_records, 1);
}

static __always_inline void count_verdict(__u32 sandbox, enum kernel_subject subject, __u64 reason)
{
    /* Or the compiler may check one copy of the index and use another. */
    asm volatile("" : "+r"(reason));
    if (!is_standalone() && sandbox != CANARY_ID && reason < REASON_COUNT)
        __sync_fetch_and_add(&kernel_tally.verdicts[subject][reason], 1);
}

static __always_inline bool ring_has_room(__u64 share)
{
    return bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) <= RING_SIZE / BUDGET_WHOLE * share;
}

static __always_inline bool refuses_unrecorded(void)
{
    struct node_rules *rules = find_node_rules();

    return !is_standalone() && rules && rules->refuses_unrecorded;
}

/* Is the record being kept, and is there room to spare for this sandbox's next flow in it? */
__noinline int can_record_flow(__u32 sandbox)
{
    __u32 only = 0;
    struct assurance *row = is_standalone() ? NULL : bpf_map_lookup_elem(&assurance, &only);

    return row && bpf_ktime_get_boot_ns() < row->until && ring_has_room(RING_SHARE_FLOWS) &&
           budget_spend(sandbox, BUDGET_RECORDS, 0, RING_SHARE_FLOWS);
}

static __always_inline void record_send(struct record_header *header, __u64 size, __u64 share)
{
    if (!ring_has_room(share) || !budget_spend(header->sandbox, BUDGET_RECORDS, 1, share) ||
        bpf_ringbuf_output(&records, header, size, 0) < 0)
        record_count_lost(header->sandbox);
}
