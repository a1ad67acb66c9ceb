/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * All of the kernel programs, as one object: they share maps, and one load parses BTF once. The
 * sensors are raw tracepoints, because for tp_btf ones libbpf would parse it a second time.
 */
#include "bpf/call_sensor.h"
#include "bpf/datapath.h"
#include "bpf/process_sensor.h"
#include "bpf/socket_sensor.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
