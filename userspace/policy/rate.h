/* So many requests or bytes in any stretch of time of one length: `10/h`, `50Mi/10m`. */
#pragma once

#include "userspace/policy/quantity.h"

/* Zero for no limit. */
struct rate {
    uint64_t amount;
    uint64_t period; /* in milliseconds */
};

struct rate_text {
    char text[2 * sizeof(struct quantity_text)];
};

/* `kind` is QUANTITY_COUNT or QUANTITY_SIZE. On failure the diag says how to write it. */
MUST_CHECK int rate_parse(enum quantity_kind kind, struct slice text, struct rate *rate,
                          struct diag *diag);

/* The one spelling of a rate, which parses back to it. */
struct rate_text rate_format(enum quantity_kind kind, struct rate rate);
