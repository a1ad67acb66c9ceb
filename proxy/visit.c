#include "proxy/visit.h"

#include "userspace/base/clock.h"

struct visit visit_begin(struct tenant *tenant, const struct peer *peer)
{
    return (struct visit){
        .tenant = tenant,
        .peer = *peer,
        .began = clock_now(),
        .over_quota = tenant->connection_count >= tenant->services->limits.connections,
        .destination = {hostname_from_address(&peer->destination), peer->port, PROTOCOL_HTTP},
    };
}

bool destination_is_internal(const struct destination *destination)
{
    const struct address gateway = address_from_v4(GATEWAY_ADDRESS_V4);
    const struct hostname *host = &destination->host;

    if (destination->protocol != PROTOCOL_HTTP || destination->port != GATEWAY_HTTP_PORT)
        return false;
    return host->is_address ? address_equal(&host->address, &gateway)
                            : slice_equal(hostname_slice(host), SLICE(HOSTNAME_INTERNAL));
}

void visit_name(struct visit *visit, const struct hostname *host)
{
    if (visit->named)
        return;

    visit->named = true;
    visit->destination.host = *host;

    if (visit->over_quota) {
        visit->outcome = outcome_denied(REASON_QUOTA_EXCEEDED, "too many open connections");
    } else if (destination_is_internal(&visit->destination)) {
        visit->outcome = (struct outcome){EVENT_ALLOWED, REASON_ALLOWED, RULE_INTERNAL};
    } else {
        struct verdict verdict =
            policy_judge_destination(visit->tenant->policy, &visit->destination);

        visit->outcome = outcome_of_verdict(&verdict);
    }
}

void visit_record(struct visit *visit, const struct outcome *how)
{
    if (visit->recorded)
        return;

    struct outcome outcome = *how;
    if (visit->named && visit->outcome.action == EVENT_DENIED)
        outcome = visit->outcome;
    else if (visit->named && how->reason != REASON_DENIED_BY_RULE)
        outcome.rule = visit->outcome.rule;

    AUTO_BUFFER struct buffer hint = BUFFER(OUTCOME_HINT_SIZE);
    struct outcome_subject subject = {visit->named ? &visit->destination : NULL};
    struct audit_event event = recorder_begin(EVENT_CONNECT, &visit->peer);

    event.facts.time = visit->began;
    outcome_describe(&outcome, &subject, &event, &hint);
    recorder_send(visit->tenant->recorder, &event);
    visit->recorded = true;
}

void visit_record_verdict(struct visit *visit)
{
    struct outcome silence = outcome_denied(REASON_NO_REQUEST, NULL);

    visit_record(visit, visit->named ? &visit->outcome : &silence);
}
