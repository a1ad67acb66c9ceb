/* People's decisions, and who may make them. */
#include <string.h>

#include "userspace/approvals/desk_state.h"
#include "userspace/base/clock.h"
#include "userspace/base/json.h"

#define GRANT_MAX_COUNT 1000000

struct decision {
    enum approval_state state;
    const char *reason;
    uint64_t duration;
    uint64_t count;
};

static int check_groups(const struct desk *desk, const struct author *caller,
                        const struct approval *approval, struct diag *diag)
{
    const struct config *config = desk->node->config;

    if (caller->is_root)
        return 0;
    if (!config || !config_lets_decide(config, caller->name, NULL))
        return diag_fail(diag, -EACCES, "the token %s needs the scope approve", caller->name);

    for (size_t i = 0; i < approval->duty_count; i++) {
        const struct petition_duty *duty = &approval->duties[i];

        if (duty->approver[0] && !config_lets_decide(config, caller->name, duty->approver))
            return diag_fail(diag, -EACCES,
                             "the rule %s is for the group %s to decide, and the token %s is not "
                             "in it",
                             duty->rule, duty->approver, caller->name);
    }
    return 0;
}

/* What the token has done that makes it a party, or NULL. */
static const char *find_interest(const struct approval *approval, const char *token)
{
    const struct docket *docket = approval->docket;
    const struct sandbox *sandbox = docket->sandbox;

    if (strcmp(docket->creator, token) == 0)
        return "created";
    if (strcmp(approval->author, token) == 0 ||
        (sandbox && !sandbox->author_is_root && sandbox->author &&
         strcmp(sandbox->author, token) == 0))
        return "set the policy of";
    return NULL;
}

int desk_permits(const struct desk *desk, const struct author *caller,
                 const struct approval *approval, struct diag *diag)
{
    int err = check_groups(desk, caller, approval, diag);
    if (err < 0 || caller->is_root || desk_settings(desk)->allows_self_approval)
        return err;

    const char *interest = find_interest(approval, caller->name);
    if (interest)
        return diag_fail(diag, -EACCES,
                         "the token %s %s the sandbox %s, so another must decide; "
                         "`approvals: {self_approval: true}` would allow it",
                         caller->name, interest, approval->docket->name);
    return 0;
}

int desk_require(struct desk *desk, const char *id, struct approval **out, struct diag *diag)
{
    *out = desk_find(desk, slice_of(id));
    return *out ? 0 : diag_fail(diag, -ENOENT, "no approval or review has the id %.64s", id);
}

static int read_duration(const struct desk *desk, const json_t *value, uint64_t *duration,
                         struct diag *diag)
{
    uint64_t longest = desk_settings(desk)->longest_grant;

    if (quantity_parse(QUANTITY_DURATION, slice_of(json_string_value(value)), duration, diag) < 0) {
        diag_prefix(diag, "invalid `for`");
        return -EINVAL;
    }
    if (*duration > longest)
        return diag_fail(diag, -EINVAL, "on this node a grant lasts for at most %s",
                         quantity_format(QUANTITY_DURATION, longest).text);
    return 0;
}

static int read_terms(const struct desk *desk, const json_t *terms, struct decision *decision,
                      struct diag *diag)
{
    const json_t *duration = json_object_get(terms, "for");
    const json_t *count = json_object_get(terms, "count");
    const char *reason = json_get_text(terms, "reason");

    decision->reason = unless_empty(reason);
    if (strlen(reason) > APPROVAL_REASON_MAX_SIZE)
        return diag_fail(diag, -EINVAL, "`reason` may have up to %d bytes",
                         APPROVAL_REASON_MAX_SIZE);
    if (decision->state == APPROVAL_DENIED)
        return 0;

    decision->count = (uint64_t)json_integer_value(count);
    if (count && (decision->count == 0 || decision->count > GRANT_MAX_COUNT))
        return diag_fail(diag, -EINVAL, "`count` must be a whole number from 1 to %d",
                         GRANT_MAX_COUNT);
    return duration ? read_duration(desk, duration, &decision->duration, diag) : 0;
}

/* For one that is no longer pending: zero if this is the decision that settled it. */
static int check_repeat(const struct approval *approval, const struct decision *decision,
                        struct diag *diag)
{
    const struct standing *standing = &approval->standing;
    const char *kind = approval->is_review ? "review" : "approval";

    if (standing->state == decision->state && standing->grant.duration == decision->duration &&
        standing->grant.count == decision->count)
        return 0;

    switch (standing->state) {
    case APPROVAL_EXPIRED:
        return diag_fail(diag, -EEXIST, "the %s %s has expired", kind, approval->id);
    case APPROVAL_LAPSED:
        return diag_fail(diag, -EEXIST, "the approval %s has lapsed unused", approval->id);
    case APPROVAL_CANCELLED:
        return diag_fail(diag, -EEXIST, "the %s %s was cancelled: %s", kind, approval->id,
                         standing->reason ?: "");
    default:
        return diag_fail(
            diag, -EEXIST, "%s has %s the %s %s already%s", standing->decided_by ?: "someone",
            approval_state_words[standing->state], kind, approval->id,
            standing->state == decision->state ? ", with another `for` or `count`" : "");
    }
}

static struct standing standing_after(const struct desk *desk, const struct approval *approval,
                                      const struct decision *decision, const char *by)
{
    const struct approval_settings *settings = desk_settings(desk);
    struct standing standing = approval->standing;
    uint64_t now = clock_wall_milliseconds();

    standing.state = decision->state;
    standing.decided = now;
    standing.decided_by = by;
    standing.reason = decision->reason;
    if (!approval->is_review)
        standing.expires =
            now + (decision->state == APPROVAL_DENIED ? settings->deny_for : settings->use_within);

    if (decision->duration || decision->count)
        standing.grant = (struct grant){GRANT_ACTIVE, decision->duration, decision->count,
                                        now + (decision->duration ?: settings->longest_grant),
                                        duties_cost(approval->duties, approval->duty_count)};
    return standing;
}

static void record_decision(struct desk *desk, struct approval *approval, const char *by,
                            const char *reason)
{
    const struct grant *grant = &approval->standing.grant;
    bool is_denied = approval->standing.state == APPROVAL_DENIED;
    struct minute minute = {is_denied ? MINUTE_APPROVAL_DENY : MINUTE_APPROVAL_APPROVE, by, reason};

    if (approval->is_review)
        minute.kind = is_denied ? MINUTE_REVIEW_DENY : MINUTE_REVIEW_APPROVE;
    desk_minute(desk, approval, &minute);

    if (approval->is_review && is_denied)
        desk_minute(desk, approval, &(struct minute){MINUTE_REVIEW_REJECTED, by, reason});
    if (grant->state == GRANT_ACTIVE)
        desk_minute(desk, approval, &(struct minute){MINUTE_GRANT_CREATE, by, reason});
    if (grant->count && grant->uses >= grant->count)
        desk_end_grant(desk, approval, GRANT_SPENT, NULL, "its count is used up");
}

static int settle(struct desk *desk, struct approval *approval, const struct decision *decision,
                  const char *by, struct diag *diag)
{
    if (!desk_can_record(desk))
        return diag_fail(diag, -EAGAIN, "the exporter is too far behind to record it; try again");

    int err = desk_change(desk, approval, standing_after(desk, approval, decision, by), diag);
    if (err < 0)
        return err;

    record_decision(desk, approval, by, decision->reason);
    desk_release(desk, approval);
    if (approval->standing.grant.state == GRANT_ACTIVE)
        desk_release_granted(desk, approval->docket);
    return 0;
}

static int decide(struct desk *desk, const struct author *caller, const char *id,
                  const json_t *terms, struct decision decision, json_t **out, struct diag *diag)
{
    struct approval *approval = NULL;

    int err = read_terms(desk, terms, &decision, diag) ?: desk_require(desk, id, &approval, diag);
    if (err == 0)
        err = desk_permits(desk, caller, approval, diag);
    if (err < 0)
        return err;

    if (approval->is_review && (decision.duration || decision.count))
        return diag_fail(
            diag, -EINVAL,
            "%s is a review, whose rule holds nothing back; leave out `for` and `count`", id);

    if (approval->standing.state == APPROVAL_PENDING)
        err = settle(desk, approval, &decision, caller->name, diag);
    else
        err = check_repeat(approval, &decision, diag);
    return err ?: desk_show(desk, caller, id, out, diag);
}

int desk_approve(struct desk *desk, const struct author *caller, const char *id,
                 const json_t *terms, json_t **out, struct diag *diag)
{
    return decide(desk, caller, id, terms, (struct decision){APPROVAL_APPROVED}, out, diag);
}

int desk_deny(struct desk *desk, const struct author *caller, const char *id, const json_t *terms,
              json_t **out, struct diag *diag)
{
    return decide(desk, caller, id, terms, (struct decision){APPROVAL_DENIED}, out, diag);
}

/* Taking back only closes, so a party to the sandbox may do it, and so may any admin. */
int desk_revoke(struct desk *desk, const struct author *caller, const char *id, json_t **out,
                struct diag *diag)
{
    const struct config *config = desk->node->config;
    struct approval *approval = desk_find(desk, slice_of(id));

    if (!approval || approval->standing.grant.state == GRANT_NONE)
        return diag_fail(diag, -ENOENT, "no grant has the id %.64s", id);
    if (!(config && config_is_overseer(config, caller)) &&
        check_groups(desk, caller, approval, diag) < 0)
        return -EACCES;

    desk_end_grant(desk, approval, GRANT_REVOKED, caller->name, NULL);
    desk_cancel(desk, approval, caller->name, "its grant was revoked");
    if (approval->is_unsaved)
        return diag_fail(diag, -EAGAIN,
                         "the grant is revoked, but that is not stored yet, and a restart would "
                         "undo it; try again");

    *out = desk_describe_grant(approval);
    return *out ? 0 : diag_error(diag, -ENOMEM, "cannot describe the grant");
}
