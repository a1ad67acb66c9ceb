/* Finds the `http` rules that can never decide a request. */
#include "userspace/policy/glob.h"
#include "userspace/policy/http_rule.h"
#include "userspace/policy/read.h"

/* For the rule at `index`: which earlier rules take its requests. */
struct hiding {
    const struct http_rule *first;
    const struct http_rule *contrary; /* one that says something else */
    struct slice contrary_method;
    bool is_whole;
};

const struct http_rule *review_find_cover(struct loader *loader, const struct http_rule *rules,
                                          size_t index, struct slice method)
{
    for (size_t i = 0; i < index && --loader->review_budget >= 0; i++) {
        /* A denial takes a path in any letter case. */
        if (http_rule_has_method(&rules[i], method) &&
            glob_covers(rules[i].patterns[0], rules[index].patterns[0],
                        rules[i].rule.tier == TIER_DENY, &loader->review_budget))
            return &rules[i];
    }
    return NULL;
}

static bool differ(const struct rule *left, const struct rule *right)
{
    return left->tier != right->tier || rule_has_conditions(left) || rule_has_conditions(right);
}

static struct hiding find_hiding(struct loader *loader, const struct http_rule *rules, size_t index)
{
    struct hiding hiding = {.is_whole = true};

    for (struct slice rest = slice_of(rules[index].methods), method; rest.size > 0;) {
        slice_cut(&rest, ',', &method);
        if (method_is_never_relayed(method))
            continue;

        const struct http_rule *cover = review_find_cover(loader, rules, index, method);
        hiding.is_whole &= cover != NULL;
        hiding.first = hiding.first ?: cover;
        if (cover && differ(&cover->rule, &rules[index].rule) && !hiding.contrary) {
            hiding.contrary = cover;
            hiding.contrary_method = method;
        }
    }
    return hiding;
}

static void review_rule(struct loader *loader, const json_t *node, const struct http_rule *rules,
                        size_t index)
{
    struct hiding hiding = find_hiding(loader, rules, index);

    if (hiding.is_whole && hiding.contrary)
        loader_warn(loader, node,
                    "this rule never applies, because %s matches first; move it above that one",
                    hiding.contrary->rule.id);
    else if (hiding.is_whole && hiding.first)
        loader_warn(
            loader, node,
            "this rule never applies, because %s matches first and says the same; remove it",
            hiding.first->rule.id);
    else if (hiding.is_whole)
        loader_warn(loader, node,
                    "this rule never applies, because %s is refused on every host; remove it",
                    rules[index].methods);
    else if (hiding.contrary)
        loader_warn(loader, node,
                    "this rule never applies to %.*s, because %s matches first; move it above that "
                    "one, or remove the method",
                    SLICE_ARGS(hiding.contrary_method), hiding.contrary->rule.id);
}

void review_rules(struct loader *loader, const json_t *list, const struct egress_entry *entry)
{
    bool allows = false;

    for (size_t i = 0; i < list_size(list); i++)
        review_rule(loader, list_item(list, i), entry->http_rules, i);

    for (size_t i = 0; i < entry->http_rule_count; i++)
        allows |= entry->http_rules[i].rule.tier != TIER_DENY;
    if (!allows && entry->http_rule_count > 0)
        loader_warn(loader, list,
                    "these rules allow nothing, because no match denies too; to allow the rest, "
                    "end with `- allow: \"* /**\"`");
}
