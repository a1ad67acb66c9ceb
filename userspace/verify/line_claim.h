/* What one line says of itself. It is read by its fixed shape, and the hash answers for the rest.
 */
#pragma once

#include <jansson.h>

#include "exporters/chain.h"
#include "exporters/sink.h"

enum claim_state {
    CLAIM_INTACT, /* it has the hash that it names */
    CLAIM_UNCHAINED,
    CLAIM_EDITED,
    CLAIM_UNKNOWN_VERSION,
};

/* The slices point into the line. */
struct line_claim {
    struct slice line;
    struct slice code;
    struct slice record;
    enum log_kind log;

    /* Not for LOG_KIND_DELIVERY. */
    uint64_t sequence;
    enum claim_state state;
    struct chain_link link; /* if it is intact */
};

/* `line` has no line end. False if it is no event. */
MUST_CHECK bool line_claim_read(struct chainer *chainer, struct slice line,
                                struct line_claim *claim);

/* Is all of it JSON, with no key twice? This is slow. `out` may be NULL. */
bool line_claim_parse(const struct line_claim *claim, json_t **out);

/* Its `unmapped.sandbox`, with any escapes left in. */
struct slice line_claim_sandbox(const struct line_claim *claim);

/* Equal for two lines only if they are, and unknown to whoever wrote them. Never 0. */
uint64_t line_claim_fingerprint(const struct line_claim *claim);
