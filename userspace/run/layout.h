/* Deciding what the sandbox sees: what the caller grants, and what stays out of reach within that.
 */
#pragma once

#include "userspace/run/plan.h"

/* Fills in the plan's view and paths, and reads the credentials once their paths are trusted. */
MUST_CHECK int layout_plan(struct plan *plan, struct diag *diag);
