/*
 * A mount guards a file, not its name: it is lost when the host replaces the file, as editors and
 * `git config` do. The sentry puts it back. It is a process of its own so that it goes on while
 * `run` is suspended, and it acts afterwards, so for a moment the new file is open to the sandbox.
 */
#pragma once

#include "userspace/base/diag.h"
#include "userspace/run/view.h"

/* The sandbox's own, which the init sends in this order. */
enum sentry_fd {
    SENTRY_MOUNTS, /* its mountinfo: POLLPRI says that a mount has gone */
    SENTRY_NAMESPACE,
    SENTRY_FD_COUNT,
};

struct sentry {
    const struct view *view;
    pid_t pid;
    int channel; /* when it is readable, call sentry_hear() */
    bool lapsed[VIEW_MAX_MOUNTS];
};

/* For the init. */
MUST_CHECK int sentry_open(int fds[SENTRY_FD_COUNT]);

/* Returns once it is watching. It kills `cgroup` if a hidden file comes into view. */
MUST_CHECK int sentry_start(struct sentry *sentry, const int fds[SENTRY_FD_COUNT], int cgroup,
                            struct diag *diag);

/* Takes what it has said. It fails if the sentry has killed the sandbox, or has died. */
MUST_CHECK int sentry_hear(struct sentry *sentry, struct diag *diag);

/* Ends it, and names each read-only file that was without its guard for a while. */
void sentry_stop(struct sentry *sentry);
