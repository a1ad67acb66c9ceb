#include "userspace/approvals/approval.h"

#include <stdio.h>
#include <string.h>

#include "userspace/base/json.h"
#include "userspace/base/random.h"

/* 130 bits in all, and no letter that is mistaken for a digit. */
#define ID_ALPHABET "0123456789abcdefghjkmnpqrstvwxyz"

const char *const approval_state_words[] = {"pending", "approved",  "denied", "expired",
                                            "lapsed",  "cancelled", NULL};
const char *const grant_state_words[] = {"none", "active", "spent", "expired", "revoked", NULL};

struct approval *approval_new(const struct petition_duty *duties, size_t count)
{
    struct approval *approval = calloc(1, sizeof(*approval) + count * sizeof(*duties));
    if (!approval)
        return NULL;

    random_string(approval->id, APPROVAL_ID_SIZE, ID_ALPHABET);
    memcpy(approval->duties, duties, count * sizeof(*duties));
    approval->duty_count = count;
    return approval;
}

void approval_free(struct approval *approval)
{
    free((char *)approval->standing.decided_by);
    free((char *)approval->standing.reason);
    free(approval->summary);
    free(approval->policy_hash);
    free(approval->author);
    free(approval);
}

void approval_set_standing(struct approval *approval, const struct standing *standing)
{
    struct standing copy = *standing;

    copy.decided_by = copy.decided_by ? strdup(copy.decided_by) : NULL;
    copy.reason = copy.reason ? strdup(copy.reason) : NULL;
    free((char *)approval->standing.decided_by);
    free((char *)approval->standing.reason);
    approval->standing = copy;
}

bool approval_is_unused(const struct approval *approval)
{
    return !approval->is_review && approval->standing.state == APPROVAL_APPROVED &&
           !approval->standing.used;
}

bool approval_is_history(const struct approval *approval, uint64_t now)
{
    const struct standing *standing = &approval->standing;
    bool denies =
        !approval->is_review && standing->state == APPROVAL_DENIED && now < standing->expires;

    return standing->state != APPROVAL_PENDING && !denies && !approval_is_unused(approval) &&
           standing->grant.state != GRANT_ACTIVE;
}

static json_t *store_duties(const struct approval *approval)
{
    json_auto_t *duties = json_array();

    for (size_t i = 0; i < approval->duty_count; i++) {
        const struct petition_duty *duty = &approval->duties[i];
        json_t *item = json_pack("{s:I, s:I, s:b, s:s, s:s}", "stamp", (json_int_t)duty->digest,
                                 "count", (json_int_t)duty->count, "held", duty->is_held, "rule",
                                 duty->rule, "approver", duty->approver);

        if (json_array_append_new(duties, item) < 0)
            return NULL;
    }
    return MOVE(duties);
}

static json_t *store_standing(const struct standing *standing)
{
    const struct grant *grant = &standing->grant;

    return json_pack("{s:s, s:b, s:I, s:I, s:I, s:I, s:s*, s:s*, s:s, s:{s:s, s:I, s:I, s:I, s:I}}",
                     "state", approval_state_words[standing->state], "overdue",
                     standing->is_overdue, "expires", (json_int_t)standing->expires, "decided",
                     (json_int_t)standing->decided, "used", (json_int_t)standing->used, "changed",
                     (json_int_t)standing->changed, "decided_by", standing->decided_by, "reason",
                     standing->reason, "by_grant", standing->by_grant, "grant", "state",
                     grant_state_words[grant->state], "duration", (json_int_t)grant->duration,
                     "count", (json_int_t)grant->count, "expires", (json_int_t)grant->expires,
                     "uses", (json_int_t)grant->uses);
}

json_t *approval_store(const struct approval *approval, const struct standing *standing,
                       const struct approval_owner *owner)
{
    return json_pack("{s:b, s:o, s:I, s:I, s:s, s:s, s:s, s:s, s:s, s:s, s:o, s:o}", "review",
                     approval->is_review, "key", json_bytes(SLICE_OF_OBJECT(approval->key)),
                     "created", (json_int_t)approval->created, "size", (json_int_t)approval->size,
                     "summary", approval->summary, "policy", approval->policy_hash, "author",
                     approval->author, "sandbox_uid", owner->uid, "sandbox", owner->name, "creator",
                     owner->creator, "duties", store_duties(approval), "standing",
                     store_standing(standing));
}

/* The index of the NULL if it is none of them. */
static unsigned find_word(const char *const *words, const char *word)
{
    unsigned index = 0;

    while (words[index] && strcmp(words[index], word) != 0)
        index++;
    return index;
}

static bool load_standing(const json_t *document, struct standing *standing)
{
    const json_t *grant = json_object_get(document, "grant");

    *standing = (struct standing){
        .state = find_word(approval_state_words, json_get_text(document, "state")),
        .is_overdue = json_get_flag(document, "overdue"),
        .expires = json_get_count(document, "expires"),
        .decided = json_get_count(document, "decided"),
        .used = json_get_count(document, "used"),
        .changed = json_get_count(document, "changed"),
        .decided_by = json_string_value(json_object_get(document, "decided_by")),
        .reason = json_string_value(json_object_get(document, "reason")),
        .grant = {find_word(grant_state_words, json_get_text(grant, "state")),
                  json_get_count(grant, "duration"), json_get_count(grant, "count"),
                  json_get_count(grant, "expires"), json_get_count(grant, "uses")},
    };
    snprintf(standing->by_grant, sizeof(standing->by_grant), "%s",
             json_get_text(document, "by_grant"));
    return standing->state < APPROVAL_STATE_COUNT && standing->grant.state < GRANT_STATE_COUNT;
}

static struct approval *load_duties(const json_t *list)
{
    struct petition_duty duties[PETITION_MAX_DUTIES] = {0};
    size_t count = json_array_size(list);

    if (count == 0 || count > PETITION_MAX_DUTIES)
        return NULL;

    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(list, i);
        struct petition_duty *duty = &duties[i];

        duty->digest = json_get_count(item, "stamp");
        duty->count = (uint32_t)json_get_count(item, "count");
        duty->is_held = json_get_flag(item, "held");
        snprintf(duty->rule, sizeof(duty->rule), "%s", json_get_text(item, "rule"));
        snprintf(duty->approver, sizeof(duty->approver), "%s", json_get_text(item, "approver"));
    }
    return approval_new(duties, count);
}

struct approval *approval_load(const char *id, const json_t *document, struct approval_owner *owner)
{
    AUTO(approval) struct approval *approval = load_duties(json_object_get(document, "duties"));
    struct standing standing;

    if (!approval || strlen(id) != APPROVAL_ID_SIZE ||
        !load_standing(json_object_get(document, "standing"), &standing) ||
        json_read_bytes(json_object_get(document, "key"), approval->key, sizeof(approval->key)) !=
            sizeof(approval->key))
        return NULL;

    memcpy(approval->id, id, sizeof(approval->id));
    approval->is_review = json_get_flag(document, "review");
    approval->created = json_get_count(document, "created");
    approval->size = json_get_count(document, "size");
    approval->summary = strdup(json_get_text(document, "summary"));
    approval->policy_hash = strdup(json_get_text(document, "policy"));
    approval->author = strdup(json_get_text(document, "author"));
    approval_set_standing(approval, &standing);

    *owner = (struct approval_owner){json_get_text(document, "sandbox_uid"),
                                     json_get_text(document, "sandbox"),
                                     json_get_text(document, "creator")};
    return approval->summary && approval->policy_hash && approval->author ? MOVE(approval) : NULL;
}
