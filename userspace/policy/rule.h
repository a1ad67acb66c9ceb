/* What a rule says beside what it matches. Every kind of rule has one, and so has an entry. */
#pragma once

#include "userspace/base/buffer.h"
#include "userspace/base/tier.h"
#include "userspace/policy/rate.h"

/* As a policy and events spell them. It ends with NULL. */
extern const char *const tier_words[TIER_COUNT + 1];

struct rule {
    const char *id;   /* for events: its name, or else its place */
    const char *name; /* or NULL */
    enum tier tier;
    const char *approver; /* a group of the node's tokens; NULL for any that may approve */
    struct rate rate;
    bool read_only; /* what it takes is no write, whatever its method */

    /* Of its host and what it matches, so it outlasts an update that moves or renames the rule. */
    uint64_t digest;
};

/* Does it ask more of what it lets pass than to be recorded? */
static inline bool rule_has_conditions(const struct rule *rule)
{
    return rule->tier == TIER_REVIEW || rule->tier == TIER_APPROVE || rule->rate.amount > 0;
}

/* Appends ", by maintainers, at most 10/h" and the like, or nothing. */
void rule_describe_conditions(const struct rule *rule, struct buffer *out);
