/* A cgroup in the v2 tree, which a hybrid host mounts beside its v1 ones. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "userspace/base/diag.h"

struct cgroup {
    char path[PATH_MAX];
    int fd;
    uint64_t id;
};

/*
 * Chooses the path for a sandbox's cgroup and makes nothing. It is beneath the caller's own, so
 * that whatever limits and accounts for the caller does so for the sandbox too.
 */
MUST_CHECK int cgroup_choose(struct cgroup *cgroup, const char *sandbox_uid, struct diag *diag);

MUST_CHECK int cgroup_create(struct cgroup *cgroup, struct diag *diag);

/* Kills every process in it and waits, for a bounded time, until they have gone. */
MUST_CHECK int cgroup_kill(int fd);

/* 0 if the kernel does not say. */
uint64_t cgroup_cpu_microseconds(const struct cgroup *cgroup);

/* Kills and removes it, if it exists. -EINVAL for a path that cgroup_choose() cannot have given. */
MUST_CHECK int cgroup_destroy(const char *path);
