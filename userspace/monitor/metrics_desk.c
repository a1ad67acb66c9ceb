/* What people are asked to approve or review. */
#include "userspace/monitor/metrics.h"

static const char *const kinds[TALLY_CLASS_COUNT] = {
    [TALLY_APPROVALS] = "approval",
    [TALLY_REVIEWS] = "review",
};

static const char *const outcomes[TALLY_END_COUNT] = {
    [TALLY_APPROVED] = "approved",
    [TALLY_DENIED] = "denied",
    [TALLY_EXPIRED] = "expired",
    [TALLY_WITHDRAWN] = "withdrawn",
};

#define FOR_EACH_KIND(kind) for (enum petition_class kind = 0; (kind) < TALLY_CLASS_COUNT; (kind)++)

static void put_queues(struct exposition *page, const struct desk_tally *desk)
{
    exposition_begin(page, "approvals_pending", "Approvals and reviews that wait for a person.");
    FOR_EACH_KIND(kind)
    exposition_put(page, LABELS("kind", kinds[kind]), desk[kind].pending);

    exposition_begin(page, "approvals_overdue", "Those of them that are past their time.");
    FOR_EACH_KIND(kind)
    exposition_put(page, LABELS("kind", kinds[kind]), desk[kind].overdue);

    exposition_begin(page, "approvals_oldest_pending_seconds", "How long the oldest has waited.");
    FOR_EACH_KIND(kind)
    exposition_put_seconds(page, LABELS("kind", kinds[kind]),
                           metrics_age(desk[kind].oldest_pending_ms));
}

static void put_decisions(struct exposition *page, const struct desk_tally *desk)
{
    exposition_begin(page, "approvals_requested_total", "Approvals and reviews that were queued.");
    FOR_EACH_KIND(kind)
    exposition_put(page, LABELS("kind", kinds[kind]), desk[kind].asked);

    exposition_begin(page, "approvals_ended_total", "Approvals and reviews that left the queue.");
    FOR_EACH_KIND(kind)
    {
        for (enum petition_end end = 0; end < TALLY_END_COUNT; end++)
            exposition_put(page, LABELS("kind", kinds[kind], "outcome", outcomes[end]),
                           desk[kind].ended[end]);
    }

    exposition_begin_histogram(page, "approval_decision_duration_seconds",
                               "Time until a person decided.");
    FOR_EACH_KIND(kind)
    exposition_put_histogram(page, LABELS("kind", kinds[kind]), &desk[kind].decisions,
                             NANOSECONDS_PER_SECOND, UINT64_MAX);
}

void metrics_put_desk(struct exposition *page)
{
    const struct agent_tally *agent = &tally->agent;

    put_queues(page, agent->desk);
    put_decisions(page, agent->desk);
    exposition_add(page, "approval_grants", agent->grants,
                   "Grants in force, which approve requests ahead.");

    exposition_begin(page, "webhook_deliveries_total",
                     "Notices of approvals that were sent to webhooks.");
    exposition_put(page, LABELS("outcome", "delivered"), agent->webhooks_delivered);
    exposition_put(page, LABELS("outcome", "failed"), agent->webhooks_failed);
}
