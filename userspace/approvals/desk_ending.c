/* How approvals and grants end without a decision: by time, and with changes to their sandbox. */
#include <string.h>

#include "userspace/approvals/desk_state.h"
#include "userspace/approvals/stamp.h"

static void end(struct desk *desk, struct approval *approval, enum approval_state state,
                const struct minute *minute)
{
    struct standing standing = approval->standing;

    standing.state = state;
    standing.reason = minute->reason ?: standing.reason;
    desk_force(desk, approval, standing);
    desk_minute(desk, approval, minute);
    desk_release(desk, approval);
}

void desk_cancel(struct desk *desk, struct approval *approval, const char *by, const char *why)
{
    enum minute_kind kind = approval->is_review ? MINUTE_REVIEW_CANCEL : MINUTE_APPROVAL_CANCEL;

    if (approval->standing.state == APPROVAL_PENDING || approval_is_unused(approval))
        end(desk, approval, APPROVAL_CANCELLED, &(struct minute){kind, by, why});
}

void desk_end_grant(struct desk *desk, struct approval *approval, enum grant_state state,
                    const char *by, const char *why)
{
    struct standing standing = approval->standing;

    if (standing.grant.state != GRANT_ACTIVE)
        return;

    standing.grant.state = state;
    desk_force(desk, approval, standing);
    desk_minute(
        desk, approval,
        &(struct minute){state == GRANT_REVOKED ? MINUTE_GRANT_REVOKE : MINUTE_GRANT_END, by, why});
}

static bool age_review(struct desk *desk, struct approval *review, uint64_t now)
{
    struct standing standing = review->standing;

    if (standing.state != APPROVAL_PENDING || now < standing.expires)
        return false;

    if (!standing.is_overdue) {
        standing.is_overdue = true;
        desk_force(desk, review, standing);
        desk_minute(desk, review, &(struct minute){MINUTE_REVIEW_OVERDUE});
        return true;
    }
    if (now < standing.changed + desk_settings(desk)->keep)
        return false;

    end(desk, review, APPROVAL_EXPIRED, &(struct minute){MINUTE_REVIEW_EXPIRE});
    return true;
}

bool desk_age(struct desk *desk, struct approval *approval, uint64_t now)
{
    const struct standing *standing = &approval->standing;

    if (approval->is_review)
        return age_review(desk, approval, now);

    bool grant_is_due = standing->grant.state == GRANT_ACTIVE && now >= standing->grant.expires;
    if (grant_is_due)
        desk_end_grant(desk, approval, GRANT_EXPIRED, NULL, "its time is up");

    if (now >= standing->expires && standing->state == APPROVAL_PENDING)
        end(desk, approval, APPROVAL_EXPIRED, &(struct minute){MINUTE_APPROVAL_EXPIRE});
    else if (now >= standing->expires && approval_is_unused(approval))
        end(desk, approval, APPROVAL_LAPSED, &(struct minute){MINUTE_APPROVAL_LAPSE});
    else
        return grant_is_due;
    return true;
}

/* Why what was asked or allowed no longer fits its sandbox, or NULL. */
static const char *find_change(const struct approval *approval, const struct sandbox *sandbox)
{
    if (!sandbox)
        return "its sandbox has gone";
    if (sandbox->is_quarantined)
        return "its sandbox was quarantined";
    if (strcmp(approval->policy_hash, sandbox->policy->hash) == 0)
        return NULL;

    for (size_t i = 0; i < approval->duty_count; i++) {
        if (!stamp_is_in_force(sandbox->policy, approval->duties[i].digest))
            return "an update changed its rule";
    }
    return NULL;
}

/* A review is of what has been done, so nothing that happens to the sandbox ends it. */
static void reconsider(struct desk *desk, struct docket *docket, const struct sandbox *sandbox)
{
    for (struct approval *each = docket->approvals; each; each = each->next) {
        bool is_open = each->standing.state == APPROVAL_PENDING || approval_is_unused(each) ||
                       each->standing.grant.state == GRANT_ACTIVE;
        const char *change = is_open && !each->is_review ? find_change(each, sandbox) : NULL;

        if (change) {
            desk_cancel(desk, each, NULL, change);
            desk_end_grant(desk, each, GRANT_REVOKED, NULL, change);
        }
    }
}

static void give_up_reviews(struct desk *desk, struct docket *docket)
{
    const struct minute minute = {MINUTE_REVIEW_EXPIRE,
                                  .reason = "the run ended, and no agent keeps its reviews"};

    for (struct approval *each = docket->approvals; each; each = each->next) {
        if (each->standing.state == APPROVAL_PENDING)
            end(desk, each, APPROVAL_EXPIRED, &minute);
    }
}

void desk_observe(void *context, const struct sandbox *sandbox, bool is_leaving)
{
    struct desk *desk = context;
    struct docket *docket = desk_find_docket(desk, sandbox->uid);
    if (!docket)
        return;

    docket->sandbox = sandbox;
    reconsider(desk, docket, is_leaving ? NULL : sandbox);
    if (is_leaving && !desk->setup.state_dir)
        give_up_reviews(desk, docket);
    if (is_leaving)
        docket->sandbox = NULL;
}

void desk_begin(struct desk *desk)
{
    for (struct sandbox *each = desk->node->sandboxes; each; each = each->hh.next)
        desk_observe(desk, each, false);

    for (struct docket *docket = desk->dockets; docket; docket = docket->hh.next) {
        if (!docket->sandbox)
            reconsider(desk, docket, NULL);
    }
}
