/*
 * A live run's file in the state folder, runs/NAME. Its lock keeps the name unique. Its text names
 * the cgroup, which is the one thing that outlives a killed run, so that the next start removes it.
 */
#pragma once

#include "userspace/base/diag.h"

#define STATE_DIR_DEFAULT "/var/lib/keyweir"

struct lease {
    int folder;
    int fd;
    const char *name;
    const char *cgroup;
};

#define LEASE_NONE ((struct lease){.folder = -1, .fd = -1})

/* `flag` if it is given, else KEYWEIR_STATE_DIR, else the default. */
const char *state_dir_choose(const char *flag);

/* Clears up after dead runs first. Take it before making the cgroup. The strings stay the caller's.
 */
MUST_CHECK int lease_take(struct lease *lease, const char *state_dir, const char *name,
                          const char *cgroup, struct diag *diag);

/* Destroys the cgroup. If that fails the file stays, for the next start to try again. */
void lease_release(struct lease *lease);
