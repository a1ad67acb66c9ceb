/* What a sandbox put in a field where a credential goes. Pure functions. */
#pragma once

#include "userspace/base/buffer.h"

enum claim_kind {
    CLAIM_BLANK,       /* nothing, or a scheme and nothing */
    CLAIM_PLACEHOLDER, /* where a credential stands, and nothing that could be another */
    CLAIM_KEY_AS_USER, /* the placeholder as Basic's password, for a user that could be a key */
    CLAIM_MIXED,       /* the placeholder, but among other things */
    CLAIM_FOREIGN,
};

/* Around a placeholder, the text is `before`, the placeholder and `after`. */
struct claim {
    enum claim_kind kind;
    bool is_basic; /* the text is what "Basic" encodes */
    struct slice before;
    struct slice after;
    struct buffer decoded;
};

#define AUTO_CLAIM __attribute__((cleanup(claim_release)))

/* The claim points into `value`. An empty placeholder matches nothing. */
struct claim claim_read(struct slice value, struct slice placeholder);
void claim_release(struct claim *claim);
