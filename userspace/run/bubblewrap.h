/* Starting bubblewrap, which gives the sandbox its namespaces, its root and its first process. */
#pragma once

#include "userspace/agent/netns.h"
#include "userspace/run/plan.h"

struct bubblewrap {
    pid_t pid;
    int channel;    /* to the init: see init.h */
    int complaints; /* bubblewrap's standard error */
};

#define BUBBLEWRAP_NONE ((struct bubblewrap){0, -1, -1})

/* It looks only in the system's folders: PATH may lead where a sandbox has written. */
MUST_CHECK int bubblewrap_find(const char **path, struct diag *diag);

/* It starts in the plan's cgroup and in `netns`. What follows comes on the channel. */
MUST_CHECK int bubblewrap_start(struct bubblewrap *bubblewrap, const struct plan *plan,
                                const struct netns *netns, struct diag *diag);

/* Says why the channel closed before the init spoke. */
int bubblewrap_explain(struct bubblewrap *bubblewrap, struct diag *diag);

/* Closes the channel, which ends the init and so everything in the sandbox. It does not wait. */
void bubblewrap_dismiss(struct bubblewrap *bubblewrap);
void bubblewrap_stop(struct bubblewrap *bubblewrap);
