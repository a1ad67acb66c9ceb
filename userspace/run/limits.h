/* How a run will enforce each of its policy's limits, or why it cannot. */
#pragma once

#include "userspace/policy/limit.h"

#define MECHANISM_SIZE 128

struct plan;

struct enforcement {
    char mechanism[MECHANISM_SIZE]; /* empty if nothing enforces the limit */
    struct diag shortfall; /* why it is not wholly enforced, and the cure; or empty if it is */
    const char *excludes;  /* what the mechanism never counts, or NULL */
};

/* Fails for a shortfall that the policy does not waive. It touches nothing. */
MUST_CHECK int limits_plan(struct plan *plan, struct diag *diag);

/* What this host has to enforce a limit with, whatever the policy. */
void limits_survey(enum limit limit, struct enforcement *out);

/* For the sandbox's first process, as root: drops what the caller has that would defeat a limit. */
MUST_CHECK int limits_drop_exemptions(const struct limits *limits, struct diag *diag);
