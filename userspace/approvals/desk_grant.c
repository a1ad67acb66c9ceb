/* Letting requests pass by grants. Each rule that would hold a request needs one that has it. */
#include <sys/param.h>

#include "userspace/approvals/desk_state.h"
#include "userspace/base/clock.h"

uint64_t duties_cost(const struct petition_duty *duties, size_t count)
{
    uint64_t cost = 0;

    for (size_t i = 0; i < count; i++)
        cost = MAX(cost, duties[i].is_held ? duties[i].count : 0);
    return cost;
}

static bool covers(const struct approval *approval, const struct petition_duty *duty)
{
    const struct grant *grant = &approval->standing.grant;

    if (grant->state != GRANT_ACTIVE || (grant->count && grant->uses + duty->count > grant->count))
        return false;

    for (size_t i = 0; i < approval->duty_count; i++) {
        if (approval->duties[i].digest == duty->digest)
            return true;
    }
    return false;
}

static struct approval *find_grant(struct docket *docket, const struct petition_duty *duty,
                                   uint64_t now)
{
    struct approval *approval = docket->approvals;

    while (approval && !(covers(approval, duty) && now < approval->standing.grant.expires))
        approval = approval->next;
    return approval;
}

/* Each duty that holds gets its grant, and each other NULL. */
static bool find_grants(struct docket *docket, const struct petition_duty *duties, size_t count,
                        struct approval *grants[PETITION_MAX_DUTIES])
{
    uint64_t now = clock_wall_milliseconds();

    for (size_t i = 0; i < count; i++) {
        grants[i] = duties[i].is_held ? find_grant(docket, &duties[i], now) : NULL;
        if (duties[i].is_held && !grants[i])
            return false;
    }
    return true;
}

bool desk_is_granted(struct docket *docket, const struct petition_duty *duties, size_t count)
{
    struct approval *grants[PETITION_MAX_DUTIES];

    return find_grants(docket, duties, count, grants);
}

static bool spend(struct desk *desk, struct approval *approval, uint64_t cost)
{
    struct standing standing = approval->standing;
    struct diag diag;

    standing.grant.uses += cost;
    if (desk_change(desk, approval, standing, &diag) < 0) {
        desk_tell_trouble(desk, &diag);
        return false;
    }

    if (standing.grant.count && standing.grant.uses >= standing.grant.count)
        desk_end_grant(desk, approval, GRANT_SPENT, NULL, "its count is used up");
    return true;
}

struct approval *desk_spend_grants(struct desk *desk, struct docket *docket,
                                   const struct petition_duty *duties, size_t count)
{
    struct approval *grants[PETITION_MAX_DUTIES];
    struct approval *first = NULL;

    if (!find_grants(docket, duties, count, grants))
        return NULL;

    /* A grant that covers several of the duties is spent once, for the one that was met most. */
    for (size_t i = 0; i < count; i++) {
        struct approval *grant = grants[i];
        uint64_t cost = 0;

        for (size_t j = i; grant && j < count; j++) {
            if (grants[j] == grant) {
                cost = MAX(cost, duties[j].count);
                grants[j] = NULL;
            }
        }
        if (grant && !spend(desk, grant, cost))
            return NULL;
        first = first ?: grant;
    }
    return first;
}
