#include "proxy/relay/errand.h"

#include <string.h>

#include "userspace/base/clock.h"

/* The kernel admitted the flow some time before the proxy reads it. */
#define BACKLOG_NANOSECONDS (30 * NANOSECONDS_PER_SECOND)

static void judge_address(struct errand *errand)
{
    const struct tenant *tenant = errand->tenant;
    struct address real = grants_real_address(tenant->grants, &errand->peer.destination);
    enum route_kind route = routes_classify(tenant->services->routes, &real);
    struct verdict verdict = policy_judge_address(tenant->policy, errand->entry, &real,
                                                  errand->peer.port, route == ROUTE_LOCAL);

    errand->outcome = outcome_of_address(&verdict, &real);
    if (verdict.action == ACTION_ALLOW && route == ROUTE_NONE)
        errand_fail(errand, REASON_ORIGIN_UNREACHABLE, strerrordesc_np(ENETUNREACH));
}

struct errand errand_judge(struct tenant *tenant, const struct peer *peer)
{
    enum protocol protocol = peer->protocol == IPPROTO_UDP ? PROTOCOL_UDP : PROTOCOL_TCP;
    struct grant grant = {peer->destination, peer->port, peer->protocol};
    struct errand errand = {
        .tenant = tenant,
        .peer = *peer,
        .began = clock_now(),
        .destination = {hostname_from_address(&peer->destination), peer->port, protocol},
    };
    struct hostname name;
    uint64_t end = 0;

    if (grants_find(tenant->grants, &grant, &name, &end) &&
        errand.began < end + BACKLOG_NANOSECONDS)
        errand.destination.host = name;

    struct verdict verdict = policy_judge_destination(tenant->policy, &errand.destination);
    errand.entry = verdict.entry;
    errand.outcome = outcome_of_verdict(&verdict);
    if (verdict.action == ACTION_ALLOW)
        judge_address(&errand);
    return errand;
}

bool errand_can_proceed(const struct errand *errand)
{
    return errand->outcome.reason == REASON_ALLOWED;
}

void errand_fail(struct errand *errand, enum reason reason, const char *detail)
{
    errand->outcome.reason = reason;
    errand->outcome.detail = detail;
}

void errand_record(const struct errand *errand)
{
    AUTO_BUFFER struct buffer hint = BUFFER(OUTCOME_HINT_SIZE);
    struct outcome_subject subject = {&errand->destination};
    struct audit_event event = recorder_begin(EVENT_CONNECT, &errand->peer);

    event.facts.time = errand->began;
    outcome_describe(&errand->outcome, &subject, &event, &hint);
    recorder_send(errand->tenant->recorder, &event);
}
