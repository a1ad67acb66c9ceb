/*
 * A v2 cgroup that is made beneath `parent`, an ancestor of the caller's `own`, is outside the
 * cgroups between the two. It must not escape their limits, so it gets the tightest of each.
 */
#pragma once

#include "userspace/base/diag.h"

/* Fails if one of those cgroups has a limit that cannot be copied. It only reads. */
MUST_CHECK int inheritance_check(const char *own, const char *parent, struct diag *diag);

/* `heir` is a new child of `parent`. */
MUST_CHECK int inheritance_pass(const char *own, const char *parent, const char *heir,
                                struct diag *diag);
