/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The maps that user space fills or reads. bpf/shared.h describes their keys and values. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/shared.h"

/* The loader sets each table's size from the number of sandboxes that it will hold. */
#define TABLE(name, key_type, value_type) \
    struct { \
        __uint(type, BPF_MAP_TYPE_HASH); \
        __uint(map_flags, BPF_F_NO_PREALLOC); \
        __uint(max_entries, 1); \
        __type(key, key_type); \
        __type(value, value_type); \
    } name SEC(".maps")

TABLE(sandboxes, __u32, struct sandbox_state);
TABLE(interfaces, __u32, struct rule_set);
TABLE(cgroups, __u64, __u32); /* a cgroup's id to its sandbox */
TABLE(ports, struct port_key, __u8);
TABLE(grants, struct grant_key, __u64);
TABLE(flows, struct flow_key, struct flow);

struct {
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1);
    __type(key, struct range_key);
    __type(value, struct range_rule);
} ranges SEC(".maps");

/* The index of the interface whose peer is in the gateway. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} gateway_link SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_SOCKMAP);
    __uint(max_entries, LISTENER_COUNT);
    __type(key, __u32);
    __type(value, __u64);
} listener SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct actor);
} socket_actors SEC(".maps");

#define RING_SIZE (4 * 1024 * 1024)

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, RING_SIZE);
} records SEC(".maps");
