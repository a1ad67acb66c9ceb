/*
 * The kernel drops a mount when the host replaces the file under it, as editors and `git config`
 * do. The sentry notices afterwards, so for a moment the new file is open to the sandbox.
 */
#pragma once

#include "userspace/base/diag.h"
#include "userspace/run/view.h"

/* The sandbox's own, which the init sends in this order. */
enum sentry_fd {
    SENTRY_MOUNTS, /* its mountinfo: POLLPRI says that something has changed */
    SENTRY_ROOT,
    SENTRY_NAMESPACE,
    SENTRY_FD_COUNT,
};

/* For the init. */
MUST_CHECK int sentry_open(int fds[SENTRY_FD_COUNT]);

/* Freezes again what has thawed. It fails if it cannot, or if a hidden file has come into view. */
MUST_CHECK int sentry_inspect(const int fds[SENTRY_FD_COUNT], const struct view *view,
                              struct diag *diag);
