#pragma once

#include "userspace/policy/policy.h"

/* Sets `json` and `hash` from the rest. -EFBIG if that is over POLICY_MAX_JSON_SIZE. */
MUST_CHECK int policy_seal(struct policy *policy);
