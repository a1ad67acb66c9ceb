/* Keeping a sandbox from choosing what the caller's next git command runs. */
#pragma once

#include "userspace/run/plan.h"

/*
 * If the host's `folder` is a repository's top, freezes its hooks and configuration. Submodules are
 * left alone: a sandbox can always add a nested repository, so guarding them would be pretence.
 */
MUST_CHECK int repository_guard(struct plan *plan, const char *folder, struct diag *diag);

/* Makes the hooks folders and configuration files that are missing, so that they can be frozen. */
MUST_CHECK int repositories_prepare(const struct plan *plan, struct diag *diag);

/*
 * A file that is absent cannot be frozen. After the run, this renames any new one that would steer
 * git, and warns of a new repository at the top of the workspace.
 */
void repositories_inspect(const struct plan *plan);
