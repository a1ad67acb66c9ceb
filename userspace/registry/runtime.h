/* The kinds of sandbox that other tools make, and what the host can see of each. */
#pragma once

#include <stdbool.h>

#include "userspace/base/diag.h"

struct runtime {
    const char *name;
    const char *other_exits; /* ways out that are not the guarded interface */
    const char *opacity; /* why the host's sensors cannot see the workload; or NULL if they can */
};

/* `keyweir run`'s, which no caller can name. */
extern const struct runtime runtime_of_run;

/* Every one, `run`'s too. */
#define RUNTIME_COUNT 4
const struct runtime *runtime_at(size_t index);

/* -EINVAL, with the choices, for a name that is none of them. */
MUST_CHECK int runtime_find(const char *name, const struct runtime **out, struct diag *diag);
