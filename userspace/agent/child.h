/* What every process that the agent starts has in common. */
#pragma once

#include <sys/types.h>

#include "userspace/base/auto.h"

/*
 * Call in the child, before exec. Makes fds[i] descriptor i, where -1 stands for /dev/null, marks
 * every other to close on exec, unblocks all signals and leaves the caller's terminal session.
 */
MUST_CHECK int child_prepare(const int *fds, size_t count);

/* Waits up to `patience_ms` for it to end, and then kills it. */
void child_end(pid_t pid, int patience_ms);

/* Likewise, and waits on until it has gone. Returns its wait status, or -1. */
int child_reap(pid_t pid, int patience_ms);
