/*
 * A process that acts at a deadline, whether or not its parent is stopped or stuck. It is a plain
 * fork, so it shares every descriptor: it dies with its parent, and is stopped before they close.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "userspace/base/diag.h"

struct watchdog {
    pid_t pid;
    int pipe; /* POLLHUP says that it has died, or that `bite` failed */
};

#define WATCHDOG_NONE ((struct watchdog){0, -1})

/* Both run in the watchdog's process. */
struct watchdog_orders {
    uint64_t deadline;                 /* as clock_now() gives it */
    bool (*has_quarry)(void *context); /* after the deadline, it waits for this to be true */
    int (*bite)(void *context);
    void *context;
};

MUST_CHECK int watchdog_start(struct watchdog *watchdog, const struct watchdog_orders *orders,
                              struct diag *diag);

/* Ends it. Returns when it bit, as clock_now() gives it, or 0. */
uint64_t watchdog_stop(struct watchdog *watchdog);
