/* Approvals and grants as the API gives them. */
#include <stdio.h>
#include <string.h>

#include "userspace/approvals/desk_state.h"
#include "userspace/base/clock.h"
#include "userspace/base/json.h"
#include "userspace/policy/quote.h"

#define DRAWER_MAX_SIZE (4 * 1024 * 1024)
#define ALL_STATES ((1u << APPROVAL_STATE_COUNT) - 1)

static struct approval_url url_under(const struct desk *desk, const char *path,
                                     const struct approval *approval)
{
    const struct node *node = desk->node;
    struct approval_url url = {""};

    if (node->uid && node->config->external_url)
        snprintf(url.text, sizeof(url.text), "%s%s%s", node->config->external_url, path,
                 approval->id);
    return url;
}

struct approval_url desk_url(const struct desk *desk, const struct approval *approval)
{
    return url_under(desk, "/console/#/approvals/", approval);
}

static json_t *read_drawer(struct desk *desk, enum drawer drawer, const struct approval *approval)
{
    AUTO_BUFFER struct buffer text = BUFFER(DRAWER_MAX_SIZE);
    struct diag unused;

    if (shelf_get(&desk->shelf, drawer, approval->id, &text, &unused) < 0)
        return NULL;
    return json_loadb(buffer_string(&text), text.size, 0, NULL);
}

static json_t *time_if_any(uint64_t milliseconds)
{
    return milliseconds ? json_time(milliseconds) : NULL;
}

static json_t *describe_rules(const struct approval *approval)
{
    json_auto_t *rules = json_array();

    for (size_t i = 0; i < approval->duty_count; i++) {
        const struct petition_duty *duty = &approval->duties[i];
        json_t *rule = json_pack("{s:s, s:s, s:I, s:s*}", "id", duty->rule, "tier",
                                 tier_words[duty->is_held ? TIER_APPROVE : TIER_REVIEW], "count",
                                 (json_int_t)duty->count, "approver", unless_empty(duty->approver));

        if (json_array_append_new(rules, rule) < 0)
            return NULL;
    }
    return MOVE(rules);
}

static json_t *list_approvers(const struct approval *approval)
{
    json_auto_t *groups = json_array();

    for (size_t i = 0; i < approval->duty_count; i++) {
        const char *group = approval->duties[i].approver;
        size_t first = 0;

        while (strcmp(approval->duties[first].approver, group) != 0)
            first++;
        if (first == i && group[0] && json_array_append_new(groups, json_string(group)) < 0)
            return NULL;
    }
    return MOVE(groups);
}

json_t *desk_describe_grant(const struct approval *approval)
{
    const struct standing *standing = &approval->standing;
    const struct grant *grant = &standing->grant;
    json_t *rules = json_array();

    for (size_t i = 0; i < approval->duty_count; i++) {
        if (approval->duties[i].is_held)
            json_array_append_new(rules, json_string(approval->duties[i].rule));
    }

    return json_pack("{s:s, s:s, s:{s:s, s:s}, s:o, s:s, s:o, s:o, s:o*, s:I}", "id", approval->id,
                     "state", grant_state_words[grant->state], "sandbox", "id",
                     approval->docket->uid, "name", approval->docket->name, "rules", rules,
                     "granted_by", standing->decided_by ?: "", "created",
                     json_time(standing->decided), "expires", json_time(grant->expires), "count",
                     grant->count ? json_integer((json_int_t)grant->count) : NULL, "uses",
                     (json_int_t)grant->uses);
}

static json_t *describe_decision(const struct approval *approval)
{
    const struct standing *standing = &approval->standing;

    return json_pack("{s:s*, s:o*, s:s*, s:o*, s:s*, s:o*}", "decided_by", standing->decided_by,
                     "decided", time_if_any(standing->decided), "reason", standing->reason, "used",
                     time_if_any(standing->used), "by_grant", unless_empty(standing->by_grant),
                     "grant",
                     standing->grant.state == GRANT_NONE ? NULL : desk_describe_grant(approval));
}

json_t *desk_describe(struct desk *desk, const struct approval *approval)
{
    json_auto_t *facts = read_drawer(desk, DRAWER_FACTS, approval);
    const struct standing *standing = &approval->standing;
    const struct docket *docket = approval->docket;
    struct approval_url url = desk_url(desk, approval);
    struct approval_url api_url = url_under(desk, "/v1/approvals/", approval);

    json_auto_t *shown = json_pack(
        "{s:s, s:s, s:s, s:s, s:o, s:o, s:b, s:I, s:s*, s:s*, s:{s:s, s:s, s:s, s:O}, s:s, s:o, "
        "s:o, s:O}",
        "id", approval->id, "kind", approval->is_review ? "review" : "approval", "state",
        approval_state_words[standing->state], "summary", approval->summary, "created",
        json_time(approval->created), "expires", json_time(standing->expires), "overdue",
        standing->is_overdue, "waiting", (json_int_t)desk_count_waiters(desk, approval), "url",
        unless_empty(url.text), "api_url", unless_empty(api_url.text), "sandbox", "id", docket->uid,
        "name", docket->name, "creator", docket->creator, "labels",
        json_object_get(facts, "labels"), "policy", approval->policy_hash, "rules",
        describe_rules(approval), "approvers", list_approvers(approval), "request",
        json_object_get(facts, "request"));

    json_auto_t *decision = describe_decision(approval);
    return json_object_update(shown, decision) < 0 ? NULL : MOVE(shown);
}

/* A sandbox can make its processes and details large, so a list has neither. */
static json_t *describe_for(struct desk *desk, const struct author *caller,
                            const struct approval *approval, bool is_alone)
{
    json_auto_t *shown = desk_describe(desk, approval);
    struct diag why_not;

    bool may_decide = desk_permits(desk, caller, approval, &why_not) == 0;
    int failed = json_object_set_new(shown, "may_decide", json_boolean(may_decide));

    if (is_alone)
        failed |=
            json_object_set_new(shown, "processes", read_drawer(desk, DRAWER_PROCESSES, approval));
    if (!may_decide)
        failed |= json_object_set_new(shown, "why_not", json_shown(why_not.text));
    else if (is_alone)
        failed |=
            json_object_set_new(shown, "details", read_drawer(desk, DRAWER_DETAILS, approval));
    return failed ? NULL : MOVE(shown);
}

static int refuse_unreadable(const struct desk *desk, const struct approval *approval,
                             struct diag *diag)
{
    return diag_fail(diag, -EIO, "cannot read %s from %s", approval->id, desk->shelf.database.path);
}

int desk_show(struct desk *desk, const struct author *caller, const char *id, json_t **out,
              struct diag *diag)
{
    struct approval *approval = NULL;

    int err = desk_require(desk, id, &approval, diag);
    if (err < 0)
        return err;

    *out = describe_for(desk, caller, approval, true);
    return *out ? 0 : refuse_unreadable(desk, approval, diag);
}

const char *desk_name_sandbox(struct desk *desk, const char *id)
{
    const struct approval *approval = desk_find(desk, slice_of(id));

    return approval ? approval->docket->name : NULL;
}

/* A bit for each state; none if the word is unknown. */
static unsigned states_of(const char *word)
{
    if (strcmp(word, "all") == 0)
        return ALL_STATES;
    if (strcmp(word, "decided") == 0)
        return ALL_STATES & ~(1u << APPROVAL_PENDING);

    for (enum approval_state state = 0; state < APPROVAL_STATE_COUNT; state++) {
        if (strcmp(word, approval_state_words[state]) == 0)
            return 1u << state;
    }
    return 0;
}

static int check_query(const struct desk_query *query, struct diag *diag)
{
    if (query->state && !states_of(query->state))
        return diag_fail(diag, -EINVAL,
                         "unknown state %s; write pending, approved, denied, expired, lapsed, "
                         "cancelled, decided or all",
                         QUOTE(query->state));
    if (query->kind && strcmp(query->kind, "approval") != 0 && strcmp(query->kind, "review") != 0)
        return diag_fail(diag, -EINVAL, "unknown kind %s; write approval or review",
                         QUOTE(query->kind));
    return 0;
}

static bool belongs_to(const struct approval *approval, const char *sandbox)
{
    return !sandbox || strcmp(approval->docket->uid, sandbox) == 0 ||
           strcmp(approval->docket->name, sandbox) == 0;
}

static struct approval *step(const struct approval *approval, const struct desk_query *query)
{
    return query->is_newest_first ? approval->hh.prev : approval->hh.next;
}

static int find_start(struct desk *desk, const struct desk_query *query, struct approval **out,
                      struct diag *diag)
{
    *out = desk->approvals;
    if (*out && query->is_newest_first)
        *out = ELMT_FROM_HH((*out)->hh.tbl, (*out)->hh.tbl->tail);
    if (!query->after)
        return 0;

    if (desk_require(desk, query->after, out, diag) < 0)
        return -EINVAL;
    *out = step(*out, query);
    return 0;
}

int desk_list(struct desk *desk, const struct author *caller, const struct desk_query *query,
              json_t **out, struct diag *diag)
{
    unsigned states = states_of(query->state ?: "pending");
    json_auto_t *list = json_array();
    struct approval *each = NULL;

    int err = check_query(query, diag) ?: find_start(desk, query, &each, diag);
    if (err < 0)
        return err;

    for (; each && json_array_size(list) < (query->limit ?: DESK_USUALLY_LISTED);
         each = step(each, query)) {
        if (!(states & 1u << each->standing.state) || !belongs_to(each, query->sandbox) ||
            (query->kind && each->is_review != (strcmp(query->kind, "review") == 0)))
            continue;
        if (json_array_append_new(list, describe_for(desk, caller, each, false)) < 0)
            return refuse_unreadable(desk, each, diag);
    }

    *out = MOVE(list);
    return 0;
}

int desk_list_grants(struct desk *desk, const char *sandbox, json_t **out, struct diag *diag)
{
    uint64_t now = clock_wall_milliseconds();
    json_auto_t *list = json_array();

    for (const struct approval *each = desk->approvals; each; each = each->hh.next) {
        const struct grant *grant = &each->standing.grant;

        if (grant->state == GRANT_ACTIVE && now < grant->expires && belongs_to(each, sandbox) &&
            json_array_append_new(list, desk_describe_grant(each)) < 0)
            return diag_error(diag, -ENOMEM, "cannot list the grants");
    }

    *out = MOVE(list);
    return 0;
}
