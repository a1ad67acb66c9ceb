#pragma once

#include "userspace/run/plan.h"

/* Prints the plan to standard output, for --dry-run. */
MUST_CHECK int preview_print(const struct plan *plan, struct diag *diag);
