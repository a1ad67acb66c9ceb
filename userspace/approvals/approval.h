/* One approval or review, but for the texts that stay on the shelf. Times are since 1970, in ms. */
#pragma once

#include <jansson.h>

#include "userspace/base/table.h"
#include "userspace/ipc/petition.h"

#define APPROVAL_KEY_SIZE 32

enum approval_state {
    APPROVAL_PENDING,
    APPROVAL_APPROVED,
    APPROVAL_DENIED,
    APPROVAL_EXPIRED, /* with no decision */
    APPROVAL_LAPSED,  /* approved, and not used in time */
    APPROVAL_CANCELLED,
    APPROVAL_STATE_COUNT,
};

enum grant_state {
    GRANT_NONE,
    GRANT_ACTIVE,
    GRANT_SPENT,
    GRANT_EXPIRED,
    GRANT_REVOKED,
    GRANT_STATE_COUNT,
};

/* Each ends with NULL. */
extern const char *const approval_state_words[APPROVAL_STATE_COUNT + 1];
extern const char *const grant_state_words[GRANT_STATE_COUNT + 1];

/* Lets the sandbox's other requests pass the approval's rules. It begins with the decision. */
struct grant {
    enum grant_state state;
    uint64_t duration; /* 0 if only its count ends it */
    uint64_t count;    /* 0 if only its time does */
    uint64_t expires;
    uint64_t uses; /* the approval's own is the first */
};

/* All of an approval that can change. */
struct standing {
    enum approval_state state;
    bool is_overdue;
    uint64_t expires; /* when the state ends: a denial's, too. For a review, its deadline */
    uint64_t decided;
    uint64_t used;
    uint64_t changed;
    const char *decided_by; /* or NULL */
    const char *reason;     /* or NULL */
    char by_grant[APPROVAL_ID_SIZE + 1];
    struct grant grant;
};

struct docket;
struct waiter;

/* It owns its texts, and those of its standing. */
struct approval {
    char id[APPROVAL_ID_SIZE + 1];
    bool is_review;
    uint8_t key[APPROVAL_KEY_SIZE]; /* the same for identical requests that meet the same rules */
    uint64_t created;
    uint64_t size; /* on the shelf */
    char *summary;
    char *policy_hash;
    char *author; /* the token that had set that policy, or "" */
    struct standing standing;

    /* The desk's, and not stored. */
    struct docket *docket;
    struct waiter *waiters; /* oldest first */
    uint64_t used_ticket;
    bool is_unsaved;
    struct approval *prev, *next; /* in its docket */
    UT_hash_handle hh;

    size_t duty_count;
    struct petition_duty duties[]; /* each with its rule's stamp in place of the digest */
};

/* The sandbox, as a stored approval names it. */
struct approval_owner {
    const char *uid;
    const char *name;
    const char *creator;
};

/* It draws an id. NULL without memory. */
struct approval *approval_new(const struct petition_duty *duties, size_t count);
void approval_free(struct approval *approval);
DEFINE_AUTO(approval, struct approval *, approval_free)

/* Copies the texts. Without memory it loses only those. */
void approval_set_standing(struct approval *approval, const struct standing *standing);

/* Is it approved, and good for a request still? */
bool approval_is_unused(const struct approval *approval);

/* Can it no longer be decided, nor affect any request? */
bool approval_is_history(const struct approval *approval, uint64_t now);

/* The stored form, with `standing` in place of its own. NULL without memory. */
json_t *approval_store(const struct approval *approval, const struct standing *standing,
                       const struct approval_owner *owner);

/* NULL if it is no such form. The owner's texts stay the document's. */
struct approval *approval_load(const char *id, const json_t *document,
                               struct approval_owner *owner);
