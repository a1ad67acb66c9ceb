/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Hooks on a sandbox's cgroup that leave the process's name on its socket, where tc finds it. They
 * decide nothing: verdicts are made on packets, which a VM's sockets would never show to a cgroup.
 */
#pragma once

#include "bpf/task.h"

#define CGROUP_PROCEED 1

static __always_inline int socket_claim(struct bpf_sock *socket)
{
    struct actor *actor =
        bpf_sk_storage_get(&socket_actors, socket, NULL, BPF_SK_STORAGE_GET_F_CREATE);

    if (actor)
        actor_fill(actor, current_task());
    return CGROUP_PROCEED;
}

/* For the protocols that have no hook on connect or send. */
SEC("cgroup/sock_create")
int on_socket(struct bpf_sock *socket)
{
    return socket_claim(socket);
}

SEC("cgroup/connect4")
int on_connect4(struct bpf_sock_addr *call)
{
    return socket_claim(call->sk);
}

SEC("cgroup/connect6")
int on_connect6(struct bpf_sock_addr *call)
{
    return socket_claim(call->sk);
}

SEC("cgroup/sendmsg4")
int on_send4(struct bpf_sock_addr *call)
{
    return socket_claim(call->sk);
}

SEC("cgroup/sendmsg6")
int on_send6(struct bpf_sock_addr *call)
{
    return socket_claim(call->sk);
}
