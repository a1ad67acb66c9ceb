/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* All of the kernel programs, as one object: they share maps, and one load parses BTF once. */
#include "bpf/call_sensor.h"
#include "bpf/datapath.h"
#include "bpf/process_sensor.h"
#include "bpf/socket_sensor.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
