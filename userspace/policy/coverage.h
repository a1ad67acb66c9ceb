/* Which of an entry's lists judges a request. */
#pragma once

#include "userspace/policy/methods.h"

/*
 * True if the request is not for the entry's `http` rules. The verdict is then a denial, which has
 * a `list` if that one's inspector may still allow it. `path` starts with a slash and has no query.
 */
bool coverage_claims(const struct egress_entry *entry, const struct methods *methods,
                     struct slice path, struct verdict *verdict);
