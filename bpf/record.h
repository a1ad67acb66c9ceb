/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Sending records to the exporter. Nothing waits for room: what does not fit is counted. */
#pragma once

#include "bpf/maps.h"

/* How full the ring may be for each kind, so that a flood of one leaves room for the graver. */
#define RING_SHARE_FILES (RING_SIZE / 8 * 5)
#define RING_SHARE_PROCESSES (RING_SIZE / 8 * 7)
#define RING_SHARE_DENIALS RING_SIZE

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
    struct sandbox_state *state = bpf_map_lookup_elem(&sandboxes, &sandbox);

    if (state)
        __sync_fetch_and_add(&state->lost_records, 1);
}

static __always_inline void record_send(struct record_header *header, __u64 size, __u64 share)
{
    if (bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > share ||
        bpf_ringbuf_output(&records, header, size, 0) < 0)
        record_count_lost(header->sandbox);
}
