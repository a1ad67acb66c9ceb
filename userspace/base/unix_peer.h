/* The process at the other end of a Unix socket, by the kernel's word alone. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "userspace/base/auto.h"

struct unix_peer {
    uid_t uid;
    pid_t pid;
    bool shares_users; /* it is in this process's user namespace */
    bool is_root;      /* user 0, in that and in this process's process namespace */
};

/* Gives a descriptor of the process, or a negative errno. Trust `peer` only after the next call. */
MUST_CHECK int unix_peer_open(int socket, struct unix_peer *peer);

/* If it is still alive, then what was read under its number was about it. */
bool unix_peer_is_alive(int process);
