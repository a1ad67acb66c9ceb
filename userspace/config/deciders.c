/* Which tokens may decide on approvals and reviews. */
#include <string.h>

#include "userspace/config/config.h"
#include "userspace/policy/rule_walk.h"

struct search {
    const struct config *config;
    struct diag *diag;
};

static bool token_decides_for(const struct token *token, const char *group)
{
    bool is_member = !group;

    for (size_t i = 0; !is_member && i < token->group_count; i++)
        is_member = strcmp(token->groups[i], group) == 0;
    return is_member && (token->scopes & (SCOPE_BIT(SCOPE_APPROVE) | SCOPE_BIT(SCOPE_ADMIN)));
}

bool config_lets_decide(const struct config *config, const char *name, const char *group)
{
    for (size_t i = 0; i < config->token_count; i++) {
        if ((!name || strcmp(config->tokens[i].name, name) == 0) &&
            token_decides_for(&config->tokens[i], group))
            return true;
    }
    return false;
}

static bool lacks_approver(void *context, const struct egress_entry *entry, const struct rule *rule)
{
    const struct search *search = context;

    if (!rule->approver || config_lets_decide(search->config, NULL, rule->approver))
        return false;

    diag_set(search->diag,
             "the rule %s has `approver: %s`, and this node has nobody in that group; give a token "
             "`groups: [%s]` and the scope approve, or remove `approver`",
             rule->id, rule->approver, rule->approver);
    return true;
}

int config_check_approvers(const struct config *config, const struct policy *policy,
                           struct diag *diag)
{
    return policy_walk_asking_rules(policy, lacks_approver, &(struct search){config, diag})
               ? -EINVAL
               : 0;
}
