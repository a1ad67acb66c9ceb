/* The requests that wait, and what the workers are told of them. */
#include <stdio.h>
#include <string.h>

#include "userspace/approvals/desk_state.h"
#include "userspace/base/clock.h"

#define NOT_STORED "the node could not store it"

/* More than a worker holds for a sandbox, unless it has failed to withdraw them. */
#define DOCKET_MAX_WAITERS 16384

static uint64_t start_of_worker(const struct desk *desk, const struct sandbox *sandbox)
{
    return node_proxy(desk->node, sandbox->worker)->started;
}

static bool is_alive(const struct desk *desk, const struct waiter *waiter)
{
    const struct sandbox *sandbox = waiter->approval->docket->sandbox;

    return sandbox && waiter->worker_start == start_of_worker(desk, sandbox);
}

void desk_drop_waiter(struct docket *docket, uint64_t ticket)
{
    struct waiter *waiter = NULL;

    HASH_FIND(hh, docket->waiters, &ticket, sizeof(ticket), waiter);
    if (!waiter)
        return;

    HASH_DELETE(hh, docket->waiters, waiter);
    DL_DELETE(waiter->approval->waiters, waiter);
    free(waiter);
}

static void drop_dead_waiters(const struct desk *desk, struct approval *approval)
{
    while (approval->waiters && !is_alive(desk, approval->waiters))
        desk_drop_waiter(approval->docket, approval->waiters->ticket);
}

bool desk_add_waiter(struct desk *desk, struct approval *approval, uint64_t ticket)
{
    struct docket *docket = approval->docket;

    drop_dead_waiters(desk, approval);
    struct waiter *waiter =
        HASH_COUNT(docket->waiters) < DOCKET_MAX_WAITERS ? malloc(sizeof(*waiter)) : NULL;
    if (!waiter)
        return false;

    *waiter = (struct waiter){ticket, start_of_worker(desk, docket->sandbox), approval};
    HASH_ADD(hh, docket->waiters, ticket, sizeof(waiter->ticket), waiter);
    DL_APPEND(approval->waiters, waiter);
    return true;
}

size_t desk_count_waiters(const struct desk *desk, const struct approval *approval)
{
    size_t count = 0;

    for (const struct waiter *waiter = approval->waiters; waiter; waiter = waiter->next)
        count += is_alive(desk, waiter);
    return count;
}

/* A request whose answer finds no room is held until its own time is up. */
static bool send_answer(const struct desk *desk, const struct sandbox *sandbox,
                        const struct petition_answer *answer)
{
    return petition_send_answer(desk->node->workers[sandbox->worker].desk.ours, sandbox->id,
                                answer) == 0;
}

static struct petition_answer answer_of(const struct desk *desk, const struct approval *approval,
                                        uint64_t ticket, enum answer_kind kind)
{
    const struct standing *standing = &approval->standing;
    struct petition_answer answer = {ticket, standing->expires, kind};

    memcpy(answer.id, approval->id, sizeof(approval->id));
    snprintf(answer.url, sizeof(answer.url), "%s", desk_url(desk, approval).text);
    snprintf(answer.decided_by, sizeof(answer.decided_by), "%s", standing->decided_by ?: "");
    snprintf(answer.reason, sizeof(answer.reason), "%s", standing->reason ?: "");
    return answer;
}

void desk_answer(struct desk *desk, const struct approval *approval, uint64_t ticket,
                 enum answer_kind kind)
{
    struct petition_answer answer = answer_of(desk, approval, ticket, kind);

    send_answer(desk, approval->docket->sandbox, &answer);
}

void desk_refuse(struct desk *desk, const struct sandbox *sandbox, uint64_t ticket,
                 enum answer_kind kind, const char *reason)
{
    struct petition_answer answer = {ticket, .kind = kind};

    snprintf(answer.reason, sizeof(answer.reason), "%s", reason ?: NOT_STORED);
    send_answer(desk, sandbox, &answer);
}

/* The use is stored before the answer is sent, so a crash between the two lets nothing pass twice.
 */
bool desk_use(struct desk *desk, struct approval *approval, uint64_t ticket)
{
    AUTO_BUFFER struct buffer pins = BUFFER(PETITION_PINS_MAX_SIZE);
    struct standing standing = approval->standing;
    struct diag diag;

    standing.used = clock_wall_milliseconds();
    if (shelf_get(&desk->shelf, DRAWER_PINS, approval->id, &pins, &diag) < 0 ||
        desk_change(desk, approval, standing, &diag) < 0) {
        desk_tell_trouble(desk, &diag);
        return false;
    }

    struct petition_answer answer = answer_of(desk, approval, ticket, ANSWER_APPROVED);
    answer.pins = buffer_slice(&pins);
    approval->used_ticket = ticket;
    if (send_answer(desk, approval->docket->sandbox, &answer))
        return true;

    standing = approval->standing;
    standing.used = 0;
    desk_force(desk, approval, standing);
    return false;
}

static void settle_by_grant(struct desk *desk, struct approval *approval,
                            const struct approval *grant)
{
    struct standing standing = approval->standing;

    standing.state = APPROVAL_APPROVED;
    standing.decided = standing.used = clock_wall_milliseconds();
    standing.decided_by = grant->standing.decided_by;
    standing.reason = grant->standing.reason;
    memcpy(standing.by_grant, grant->id, sizeof(grant->id));

    desk_force(desk, approval, standing);
    desk_minute(desk, approval,
                &(struct minute){MINUTE_APPROVAL_APPROVE, standing.decided_by, standing.reason});
}

bool desk_pass_by_grant(struct desk *desk, struct docket *docket,
                        const struct petition_duty *duties, size_t count, struct approval *pending,
                        uint64_t ticket)
{
    const struct approval *grant = desk_spend_grants(desk, docket, duties, count);
    if (!grant)
        return false;

    struct petition_answer answer = answer_of(desk, grant, ticket, ANSWER_APPROVED);
    answer.is_by_grant = true;
    answer.expires = grant->standing.grant.expires;
    send_answer(desk, docket->sandbox, &answer);

    if (pending)
        settle_by_grant(desk, pending, grant);
    return true;
}

/* A request that passes by a grant would owe a review, for which the desk lacks its petition. */
static bool has_only_held_duties(const struct approval *approval)
{
    for (size_t i = 0; i < approval->duty_count; i++) {
        if (!approval->duties[i].is_held)
            return false;
    }
    return true;
}

static bool pass_waiter_by_grant(struct desk *desk, struct approval *approval, uint64_t ticket)
{
    bool is_pending = approval->standing.state == APPROVAL_PENDING;

    return has_only_held_duties(approval) &&
           desk_pass_by_grant(desk, approval->docket, approval->duties, approval->duty_count,
                              is_pending ? approval : NULL, ticket);
}

static void release_one(struct desk *desk, struct approval *approval, uint64_t ticket)
{
    static const enum answer_kind kinds[APPROVAL_STATE_COUNT] = {
        [APPROVAL_APPROVED] = ANSWER_USED,       [APPROVAL_DENIED] = ANSWER_DENIED,
        [APPROVAL_EXPIRED] = ANSWER_EXPIRED,     [APPROVAL_LAPSED] = ANSWER_EXPIRED,
        [APPROVAL_CANCELLED] = ANSWER_CANCELLED,
    };
    enum approval_state state = approval->standing.state;

    if (approval_is_unused(approval)) {
        if (!desk_use(desk, approval, ticket))
            desk_refuse(desk, approval->docket->sandbox, ticket, ANSWER_UNAVAILABLE, NULL);
    } else if (state != APPROVAL_APPROVED || !pass_waiter_by_grant(desk, approval, ticket)) {
        desk_answer(desk, approval, ticket, kinds[state]);
    }
}

/* The newest goes first: of identical requests, its client is the likeliest to be there still. */
void desk_release(struct desk *desk, struct approval *approval)
{
    drop_dead_waiters(desk, approval);

    while (approval->waiters && approval->standing.state != APPROVAL_PENDING) {
        uint64_t ticket = approval->waiters->prev->ticket;

        desk_drop_waiter(approval->docket, ticket);
        release_one(desk, approval, ticket);
    }
}

void desk_release_granted(struct desk *desk, struct docket *docket)
{
    for (struct approval *each = docket->approvals; each; each = each->next) {
        drop_dead_waiters(desk, each);
        if (!each->waiters)
            continue;

        uint64_t ticket = each->waiters->prev->ticket;
        if (pass_waiter_by_grant(desk, each, ticket)) {
            desk_drop_waiter(docket, ticket);
            desk_release(desk, each);
        }
    }
}
