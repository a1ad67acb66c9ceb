/* Deciding what the sandbox sees, from what the caller and the policy grant. */
#pragma once

#include "userspace/run/plan.h"

/* Fills in the plan's view and paths. It loads the policy and the credentials on the way. */
MUST_CHECK int layout_plan(struct plan *plan, struct diag *diag);
