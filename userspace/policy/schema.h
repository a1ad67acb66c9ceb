/* A subset of JSON Schema, for the arguments of a call. docs/schemas.md lists it. */
#pragma once

#include "userspace/policy/loader.h"

struct schema;

enum schema_fit {
    SCHEMA_MISMATCH,

    /*
     * A lenient server could read the value as one that fits, or as one that does not; or it took
     * too long to tell. Judge the call both ways, and let the stricter verdict stand.
     */
    SCHEMA_UNSURE,
    SCHEMA_MATCH,
};

/* It lives as long as the policy. */
MUST_CHECK int read_schema(struct loader *loader, const json_t *node, const struct schema **out);

/* Its canonical text, which is JSON on one line. */
const char *schema_text(const struct schema *schema);

/*
 * Each step takes one from `budget`. Unless the value fits, it appends to `why`, which may be NULL,
 * the first keyword that failed, as in "amount fails `maximum`". That never quotes the value.
 */
enum schema_fit schema_check(const struct schema *schema, const json_t *value, long *budget,
                             struct buffer *why);
