#include "userspace/policy/coverage.h"

#include "userspace/policy/glob.h"
#include "userspace/policy/http_rule.h"
#include "userspace/policy/readings.h"
#include "userspace/policy/rule_list.h"

#define COVERAGE_BUDGET 4000000

/* How a request's path stands to a list's paths, from the loosest to the closest. */
enum fit {
    FIT_NONE,
    FIT_PARTLY, /* some servers would take it for one of them */
    FIT_WHOLLY,
};

struct survey {
    const struct egress_entry *entry;
    const struct methods *methods;
    struct readings readings;
    long budget;
};

static struct slice without_final_slashes(struct slice path)
{
    while (path.size > 1 && path.data[path.size - 1] == '/')
        path.size--;
    return path;
}

static bool is_among(struct survey *survey, const struct rule_list *list, struct slice path,
                     bool fold_case)
{
    for (const char *const *pattern = list->paths; *pattern; pattern++) {
        if (glob_match(slice_of(*pattern), without_final_slashes(path), fold_case, &survey->budget))
            return true;
    }
    return false;
}

/* Routers also give /graphql/x and /graphql.json to the handler of /graphql. */
static bool is_beneath(struct survey *survey, const struct rule_list *list, struct slice path)
{
    for (size_t size = 2; size < path.size && survey->budget >= 0; size++) {
        if ((path.data[size] == '/' || path.data[size] == '.') && path.data[size - 1] != '/' &&
            is_among(survey, list, slice_head(path, size), true))
            return true;
    }
    return false;
}

/* Whoever writes an `http` rule for POST /mcp/token knows that it is no way to /mcp. */
static bool is_named_with_method(struct survey *survey, const struct rule_list *list,
                                 struct slice method)
{
    for (size_t i = 0; i < survey->entry->http_rule_count; i++) {
        const struct http_rule *rule = &survey->entry->http_rules[i];
        struct slice pattern = rule->patterns[0];

        if (rule->rule.tier != TIER_DENY && http_rule_has_method(rule, method) &&
            glob_match(pattern, survey->readings.paths[0], false, &survey->budget) &&
            is_beneath(survey, list, pattern))
            return true;
    }
    return false;
}

/* With another method, a router passes that route by and goes on to the endpoint's. */
static bool is_named_by_http_rule(struct survey *survey, const struct rule_list *list)
{
    for (size_t i = 0; i < survey->methods->count; i++) {
        if (!is_named_with_method(survey, list, slice_of(survey->methods->names[i])))
            return false;
    }
    return true;
}

static enum fit find_fit(struct survey *survey, const struct rule_list *list)
{
    const struct readings *readings = &survey->readings;
    bool is_near = false;
    bool is_whole = true;
    bool is_part = false;

    for (size_t i = 0; i < readings->count; i++) {
        is_whole = is_whole && is_among(survey, list, readings->paths[i], false);
        is_part = is_part || is_among(survey, list, readings->paths[i], true);
        is_near = is_near || is_beneath(survey, list, readings->paths[i]);
    }

    if (is_whole)
        return FIT_WHOLLY;
    if (is_part || (is_near && (readings->count > 1 || !is_named_by_http_rule(survey, list))))
        return FIT_PARTLY;
    return FIT_NONE;
}

/* Gives the list, or NULL for none; and clears `is_sure` if servers could differ. */
static const struct rule_list *find_list(const struct egress_entry *entry,
                                         const struct methods *methods, struct slice path,
                                         bool *is_sure)
{
    struct survey survey = {entry, methods, .budget = COVERAGE_BUDGET};
    const struct rule_list *whole_host = NULL;
    const struct rule_list *found = NULL;
    const struct rule_list *near = NULL;

    for (const struct rule_list *list = entry->lists; list < entry->lists + entry->list_count;
         list++) {
        if (!list->paths) {
            whole_host = list;
            continue;
        }
        if (survey.readings.count == 0 && readings_collect(path, &survey.readings) < 0)
            survey.budget = -1;

        enum fit fit = survey.budget < 0 ? FIT_PARTLY : find_fit(&survey, list);
        *is_sure &= survey.budget >= 0 && !(found && fit == FIT_WHOLLY);
        if (fit == FIT_WHOLLY)
            found = list;
        else if (fit == FIT_PARTLY)
            near = list;
    }

    readings_free(&survey.readings);
    *is_sure &= found || !near;
    return found ?: near ?: whole_host;
}

bool coverage_claims(const struct egress_entry *entry, const struct methods *methods,
                     struct slice path, struct verdict *verdict)
{
    bool is_sure = true;

    const struct rule_list *list = find_list(entry, methods, path, &is_sure);
    if (!is_sure || (list && methods->count > 1))
        *verdict = (struct verdict){ACTION_DENY, REASON_AMBIGUOUS_REQUEST, entry,
                                    list ? list->id : entry->id};
    else if (list)
        *verdict =
            (struct verdict){ACTION_DENY, REASON_UNREADABLE_REQUEST, entry, list->id, .list = list};
    else if (!entry->has_http_rules)
        *verdict = (struct verdict){ACTION_DENY, REASON_NO_RULE_MATCHED, entry, entry->id};
    else
        return false;
    return true;
}
