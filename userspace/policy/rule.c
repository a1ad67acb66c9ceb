#include "userspace/policy/rule.h"

const char *const tier_words[] = {
    [TIER_ALLOW] = "allow",
    [TIER_REVIEW] = "review",
    [TIER_APPROVE] = "approve",
    [TIER_DENY] = "deny",
    NULL,
};

void rule_describe_conditions(const struct rule *rule, struct buffer *out)
{
    if (rule->read_only)
        buffer_format(out, ", as a read");
    if (rule->approver)
        buffer_format(out, ", decided by %s", rule->approver);
    if (rule->rate.amount > 0)
        buffer_format(out, ", at most %s", rate_format(QUANTITY_COUNT, rule->rate).text);
}
