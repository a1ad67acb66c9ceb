/* The files of the web console, which travel inside the binary as they were written. */
#pragma once

#include "userspace/base/slice.h"

/* The end of a content security policy: what no page of ours may do. */
#define ASSETS_POLICY \
    "default-src 'none'; base-uri 'none'; form-action 'none'; " \
    "require-trusted-types-for 'script'; trusted-types 'none'"

struct asset {
    const char *name;
    const char *type;
    const char *start;
    const char *end;
};

/* NULL if there is none. */
const struct asset *asset_find(struct slice name);

static inline struct slice asset_bytes(const struct asset *asset)
{
    return (struct slice){asset->start, (uintptr_t)asset->end - (uintptr_t)asset->start};
}
