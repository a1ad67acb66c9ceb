/* The workers' tallies as one. What a worker wrote there is not trusted. */
#pragma once

#include "userspace/ipc/tally.h"

/* No credential can have this name. */
#define OTHER_CREDENTIALS "(other)"

/* The credentials that have a series of their own: the first to be used. It starts zeroed. */
struct credential_roll {
    char names[TALLY_MAX_CREDENTIALS][TALLY_NAME_SIZE + 1];
    size_t count;
};

struct traffic_totals {
    uint64_t events[EVENT_KIND_COUNT][EVENT_ACTION_COUNT][REASON_COUNT];
    uint64_t credential_uses[TALLY_MAX_CREDENTIALS]; /* in the roll's order */
    uint64_t other_credential_uses;
    struct histogram origin_responses;
    struct histogram rulings;
    struct histogram lookups;
};

/* It enters in the roll the names that are new, while that has room. */
void traffic_totals_add(struct traffic_totals *totals, const struct proxy_tally *worker,
                        struct credential_roll *roll);
