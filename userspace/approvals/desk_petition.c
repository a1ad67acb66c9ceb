/* What the workers send. A worker speaks only for its own sandboxes, and only of their rules. */
#include <openssl/sha.h>
#include <string.h>

#include "userspace/approvals/desk_state.h"
#include "userspace/approvals/exhibit.h"
#include "userspace/approvals/stamp.h"
#include "userspace/base/clock.h"
#include "userspace/base/json.h"

#define UNSENT_PERIOD (60 * NANOSECONDS_PER_SECOND)

/* A petition that has been checked, and where it belongs. */
struct plea {
    struct desk *desk;
    struct docket *docket;
    struct petition petition;
    uint8_t key[APPROVAL_KEY_SIZE];
};

static void refuse(const struct plea *plea, enum answer_kind kind, const char *reason)
{
    desk_refuse(plea->desk, plea->docket->sandbox, plea->petition.facts.ticket, kind, reason);
}

static bool make_key(struct plea *plea)
{
    const struct petition_facts *facts = &plea->petition.facts;
    struct {
        uint8_t fingerprint[PETITION_FINGERPRINT_SIZE];
        uint64_t duties[PETITION_MAX_DUTIES][2];
    } whole = {0};

    memcpy(whole.fingerprint, facts->fingerprint, sizeof(whole.fingerprint));
    for (size_t i = 0; i < facts->duty_count; i++) {
        whole.duties[i][0] = plea->petition.duties[i].digest;
        whole.duties[i][1] = plea->petition.duties[i].count;
    }
    return SHA256((const unsigned char *)&whole, sizeof(whole), plea->key) != NULL;
}

/* A review is only for the rules that asked for one. */
static struct approval *draft(const struct plea *plea, bool is_review)
{
    const struct approval_settings *settings = desk_settings(plea->desk);
    const struct sandbox *sandbox = plea->docket->sandbox;
    struct petition_duty duties[PETITION_MAX_DUTIES];
    size_t count = 0;

    for (size_t i = 0; i < plea->petition.facts.duty_count; i++) {
        if (!is_review || !plea->petition.duties[i].is_held)
            duties[count++] = plea->petition.duties[i];
    }

    AUTO(approval) struct approval *approval = approval_new(duties, count);
    if (!approval)
        return NULL;

    approval->is_review = is_review;
    approval->docket = plea->docket;
    memcpy(approval->key, plea->key, sizeof(approval->key));
    approval->created = approval->standing.changed = clock_wall_milliseconds();
    approval->standing.expires =
        approval->created + (is_review ? settings->review_within : settings->decide_within);
    approval->summary = exhibit_summary(&plea->petition);
    approval->policy_hash = strdup(sandbox->policy->hash);
    approval->author = strdup(sandbox->author && !sandbox->author_is_root ? sandbox->author : "");
    return approval->summary && approval->policy_hash && approval->author ? MOVE(approval) : NULL;
}

static json_t *gather_facts(const struct plea *plea)
{
    json_t *labels = plea->docket->sandbox->labels;

    return json_pack("{s:o, s:o}", "labels", labels ? json_incref(labels) : json_object(),
                     "request", exhibit_request(&plea->petition));
}

static bool shelve(const struct plea *plea, struct approval *approval)
{
    const struct petition *petition = &plea->petition;
    AUTO_FREE char *facts = json_text_new(gather_facts(plea));
    AUTO_FREE char *processes = json_text_new(exhibit_actor(&petition->facts.actor));
    AUTO_FREE char *details = json_text_new(exhibit_details(petition));
    struct slice values[DRAWER_POSTS] = {
        [DRAWER_FACTS] = slice_of(facts),
        [DRAWER_PROCESSES] = slice_of(processes),
        [DRAWER_DETAILS] = slice_of(details),
        [DRAWER_PINS] = approval->is_review ? SLICE("") : petition->text[PETITION_PINS],
    };
    struct diag diag = {"there is no memory for them"};

    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        approval->size += values[i].size;

    const char *lack =
        desk_lacks_room(plea->desk, plea->docket, (enum pile)approval->is_review, approval->size);
    if (lack) {
        refuse(plea, ANSWER_FULL, lack);
        return false;
    }
    if (facts && processes && details && desk_file(plea->desk, approval, values, &diag) == 0)
        return true;

    desk_tell_trouble(plea->desk, &diag);
    refuse(plea, ANSWER_UNAVAILABLE, NULL);
    return false;
}

/* Such a review leaves the queue at once, so its size alone would bound no events or writes. */
static void count_unsent(struct docket *docket)
{
    uint64_t now = clock_now();

    if (now >= docket->unsent_until) {
        docket->unsent = 0;
        docket->unsent_until = now + UNSENT_PERIOD;
    }
    docket->unsent++;
}

static bool has_too_many_unsent(const struct plea *plea)
{
    return plea->docket->unsent >= desk_settings(plea->desk)->per_sandbox &&
           clock_now() < plea->docket->unsent_until;
}

/* NULL if it has refused the petition. A full queue is seen before any text is rendered. */
static struct approval *enqueue(const struct plea *plea, bool is_review)
{
    const char *lack = desk_lacks_room(plea->desk, plea->docket, (enum pile)is_review, 0);
    if (is_review && has_too_many_unsent(plea))
        lack = "too many of this sandbox's reviewed requests have just failed before being sent";
    if (lack) {
        refuse(plea, ANSWER_FULL, lack);
        return NULL;
    }
    if (!desk_can_record(plea->desk)) {
        refuse(plea, ANSWER_UNAVAILABLE, "the node cannot record it now");
        return NULL;
    }

    AUTO(approval) struct approval *approval = draft(plea, is_review);
    if (!approval)
        refuse(plea, ANSWER_UNAVAILABLE, NULL);
    if (!approval || !shelve(plea, approval))
        return NULL;

    desk_minute(plea->desk, approval,
                &(struct minute){is_review ? MINUTE_REVIEW_REQUEST : MINUTE_APPROVAL_REQUEST,
                                 .process = &plea->petition.facts.actor});
    return MOVE(approval);
}

/* The approval that is pending, unused or denying for an identical request; or NULL. */
static struct approval *find_twin(const struct plea *plea)
{
    uint64_t now = clock_wall_milliseconds();

    for (struct approval *each = plea->docket->approvals; each; each = each->next) {
        if (each->is_review || memcmp(each->key, plea->key, sizeof(each->key)) != 0)
            continue;

        desk_age(plea->desk, each, now);
        if (each->standing.state == APPROVAL_PENDING || approval_is_unused(each) ||
            (each->standing.state == APPROVAL_DENIED && now < each->standing.expires))
            return each;
    }
    return NULL;
}

static bool asks_for_review(const struct petition *petition)
{
    for (size_t i = 0; i < petition->facts.duty_count; i++) {
        if (!petition->duties[i].is_held)
            return true;
    }
    return false;
}

/* Nobody has seen this request, so a rule that asks for a review still gets it. */
static void pass_by_grant(const struct plea *plea, struct approval *pending)
{
    const struct petition *petition = &plea->petition;
    struct approval *review = NULL;

    if (asks_for_review(petition)) {
        review = enqueue(plea, true);
        if (!review)
            return;
    }

    if (desk_pass_by_grant(plea->desk, plea->docket, petition->duties, petition->facts.duty_count,
                           pending, petition->facts.ticket)) {
        if (pending)
            desk_release(plea->desk, pending);
        return;
    }

    if (review)
        desk_cancel(plea->desk, review, NULL, "the request was not sent");
    refuse(plea, ANSWER_UNAVAILABLE, NULL);
}

static void hold(const struct plea *plea, struct approval *pending)
{
    uint64_t ticket = plea->petition.facts.ticket;

    if (desk_add_waiter(plea->desk, pending, ticket))
        desk_answer(plea->desk, pending, ticket, ANSWER_PENDING);
    else
        refuse(plea, ANSWER_FULL, "too many of this sandbox's requests are held");
}

/* A denial of this very request goes before any grant. */
static void consider_held(const struct plea *plea)
{
    const struct petition *petition = &plea->petition;
    struct approval *twin = find_twin(plea);

    if (twin && twin->standing.state == APPROVAL_DENIED) {
        desk_answer(plea->desk, twin, petition->facts.ticket, ANSWER_DENIED);
    } else if (twin && approval_is_unused(twin)) {
        if (!desk_use(plea->desk, twin, petition->facts.ticket))
            refuse(plea, ANSWER_UNAVAILABLE, NULL);
    } else if (desk_is_granted(plea->docket, petition->duties, petition->facts.duty_count)) {
        pass_by_grant(plea, twin);
    } else {
        struct approval *pending = twin ?: enqueue(plea, false);

        if (pending)
            hold(plea, pending);
    }
}

static void consider_review(const struct plea *plea)
{
    struct approval *review = enqueue(plea, true);
    if (!review)
        return;

    review->used_ticket = plea->petition.facts.ticket;
    desk_answer(plea->desk, review, review->used_ticket, ANSWER_QUEUED);
}

/* Why the sandbox is no longer as it was when the worker judged the request, or NULL. */
static const char *stamp_duties(struct petition *petition, const struct sandbox *sandbox)
{
    if (sandbox->is_quarantined)
        return "its sandbox was quarantined";

    for (size_t i = 0; i < petition->facts.duty_count; i++) {
        if (!stamp_duty(sandbox->policy, &petition->duties[i]))
            return "an update changed its rule";
    }
    return NULL;
}

static void take_petition(struct desk *desk, const struct sandbox *sandbox,
                          const struct message *message)
{
    struct approval_owner owner = {sandbox->uid, sandbox->name, sandbox->creator ?: ""};
    struct plea plea = {desk};

    if (!petition_from_message(message, &plea.petition))
        return;

    uint64_t ticket = plea.petition.facts.ticket;
    const char *change = stamp_duties(&plea.petition, sandbox);
    plea.docket = change ? NULL : desk_open_docket(desk, &owner);
    if (!plea.docket || !make_key(&plea)) {
        desk_refuse(desk, sandbox, ticket, change ? ANSWER_CANCELLED : ANSWER_UNAVAILABLE, change);
        return;
    }

    plea.docket->sandbox = sandbox;
    desk_drop_waiter(plea.docket, ticket);
    if (petition_is_held(&plea.petition))
        consider_held(&plea);
    else
        consider_review(&plea);
}

/* Does another approval speak for the same request by now? */
static bool is_superseded(const struct approval *approval)
{
    for (const struct approval *later = approval->next; later; later = later->next) {
        if (!later->is_review && memcmp(later->key, approval->key, sizeof(later->key)) == 0)
            return true;
    }
    return false;
}

static void take_back(struct desk *desk, struct docket *docket, const struct message *message)
{
    struct approval *approval = desk_find(desk, message->parts[0]);

    if (!approval || approval->docket != docket || !approval->used_ticket ||
        approval->used_ticket != (uint64_t)message->number)
        return;

    approval->used_ticket = 0;
    if (approval->is_review) {
        count_unsent(docket);
        desk_cancel(desk, approval, NULL, "the request was not sent");
    } else if (!is_superseded(approval) && approval->standing.grant.state != GRANT_REVOKED) {
        struct standing standing = approval->standing;

        standing.used = 0;
        desk_force(desk, approval, standing);
        desk_observe(desk, docket->sandbox, false);
    }
}

void desk_take_from_worker(struct desk *desk, unsigned worker, const struct message *message)
{
    struct sandbox *sandbox = NULL;

    HASH_FIND(hh, desk->node->sandboxes, &message->sandbox, sizeof(message->sandbox), sandbox);
    if (!sandbox || sandbox->worker != worker)
        return;

    struct docket *docket = desk_find_docket(desk, sandbox->uid);
    if (message->type == MESSAGE_PETITION)
        take_petition(desk, sandbox, message);
    else if (docket && message->type == MESSAGE_PETITION_WITHDRAW)
        desk_drop_waiter(docket, (uint64_t)message->number);
    else if (docket && message->type == MESSAGE_PETITION_RETURN)
        take_back(desk, docket, message);
}
