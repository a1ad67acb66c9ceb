/* What a policy's `limits` can cap, and how each is named. */
#pragma once

#include "userspace/policy/quantity.h"

enum limit {
    LIMIT_TTL,    /* milliseconds of wall-clock time */
    LIMIT_CPU,    /* thousandths of a core */
    LIMIT_MEMORY, /* bytes */
    LIMIT_PIDS,   /* processes and threads at once */
    LIMIT_DISK,   /* bytes */
    LIMIT_COUNT,
};

struct limits {
    uint64_t amounts[LIMIT_COUNT]; /* 0 for none */
    bool waived[LIMIT_COUNT];      /* it may go unenforced where it cannot be enforced */
};

/* "limits.ttl" and so on, as `waive` names them. It ends with NULL. */
extern const char *const limit_keys[LIMIT_COUNT + 1];

/* The key within `limits`: "ttl". */
const char *limit_name(enum limit limit);

struct quantity_text limit_format(enum limit limit, uint64_t amount);

/* It also refuses an amount that nobody can have meant. The diag does not repeat the text. */
MUST_CHECK int limit_parse(enum limit limit, struct slice text, uint64_t *amount,
                           struct diag *diag);
