/* Who asked for the run, and whom the command runs as. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "userspace/base/diag.h"

#define CALLER_MAX_GROUPS 1024

struct identity {
    uid_t uid;
    gid_t gid;
    gid_t groups[CALLER_MAX_GROUPS];
    int group_count;

    /*
     * Root called, with no sudo user behind it. The command then runs as nobody, and the paths
     * that it is granted are mounted so that their owner's files are its own.
     */
    bool stands_in;
};

struct caller {
    char name[LOGIN_NAME_MAX];
    uid_t uid; /* who owns the files that keyweir makes for the caller */
    gid_t gid;
    char home[PATH_MAX]; /* with no link in it */
    struct identity command;
};

MUST_CHECK int caller_find(struct caller *caller, struct diag *diag);

/* The name of the account that the command runs as. */
const char *caller_account(const struct caller *caller);
