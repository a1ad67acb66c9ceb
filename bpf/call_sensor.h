/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The one program that sees system calls return: changes to files, and sockets that were refused.
 */
#pragma once

#include <linux/errno.h>

#include "bpf/file_sensor.h"

#define AF_INET 2
#define AF_INET6 10
#define AF_PACKET 17
#define AF_VSOCK 40
#define SOCK_RAW 3
#define SOCK_PACKET 10
#define SOCK_TYPE_MASK 0xf

#ifdef __TARGET_ARCH_x86_64
#define TS_COMPAT 0x2

static __always_inline __u64 call_number(struct pt_regs *registers)
{
    return BPF_CORE_READ(registers, orig_ax);
}

static __always_inline void call_arguments(struct pt_regs *registers, __u64 *arguments)
{
    arguments[0] = BPF_CORE_READ(registers, di);
    arguments[1] = BPF_CORE_READ(registers, si);
    arguments[2] = BPF_CORE_READ(registers, dx);
    arguments[3] = BPF_CORE_READ(registers, r10);
    arguments[4] = BPF_CORE_READ(registers, r8);
}

static __always_inline bool call_is_32_bit(struct task_struct *task)
{
    return BPF_CORE_READ(task, thread_info.status) & TS_COMPAT;
}
#else
#define TIF_32BIT 22

static __always_inline __u64 call_number(struct pt_regs *registers)
{
    return (__u32)BPF_CORE_READ(registers, syscallno);
}

static __always_inline void call_arguments(struct pt_regs *registers, __u64 *arguments)
{
    arguments[0] = BPF_CORE_READ(registers, orig_x0);
    arguments[1] = BPF_CORE_READ(registers, regs[1]);
    arguments[2] = BPF_CORE_READ(registers, regs[2]);
    arguments[3] = BPF_CORE_READ(registers, regs[3]);
    arguments[4] = BPF_CORE_READ(registers, regs[4]);
}

static __always_inline bool call_is_32_bit(struct task_struct *task)
{
    return BPF_CORE_READ(task, thread_info.flags) & (1ul << TIF_32BIT);
}
#endif

/* An attempt to get out that never becomes a packet, so that tc cannot record it. */
static __always_inline void sense_refused_socket(__u32 sandbox, const __u64 *arguments)
{
    __u32 family = arguments[0];
    __u32 type = arguments[1] & SOCK_TYPE_MASK;
    bool is_raw =
        (family == AF_INET || family == AF_INET6) && (type == SOCK_RAW || type == SOCK_PACKET);

    if (!is_raw && family != AF_PACKET && family != AF_VSOCK)
        return;

    struct denial_record record = {.reason = REASON_SOCKET_REFUSED};
    record_begin(&record.header, RECORD_DENIAL, sandbox);
    actor_fill(&record.header.actor, current_task());
    count_verdict(sandbox, SUBJECT_SOCKET, REASON_SOCKET_REFUSED);
    record_send(&record.header, sizeof(record), RING_SHARE_DENIALS);
}

SEC("raw_tp/sys_exit")
int on_call_return(void **context)
{
    struct pt_regs *registers = context[0];
    long result = (long)context[1];

    /* This runs for every call on the machine, and the number is the cheapest thing to ask. */
    __u64 number = call_number(registers);
    const struct file_call *file_call = result >= 0 ? file_call_find(number) : NULL;
    bool refused_socket = number == __NR_socket && (result == -EPERM || result == -EAFNOSUPPORT);
    if (!file_call && !refused_socket)
        return 0;

    __u32 sandbox = current_sandbox();
    if (!sandbox || call_is_32_bit(current_task()))
        return 0;

    __u64 arguments[CALL_ARGUMENTS];
    call_arguments(registers, arguments);
    if (file_call)
        sense_file_call(sandbox, file_call, arguments, result);
    else
        sense_refused_socket(sandbox, arguments);
    return 0;
}
