/* What happens at the desk, as it is told to the record and to webhooks. */
#pragma once

/* The name, the event's code, and what its message says was done. */
#define MINUTE_KINDS(X) \
    X(APPROVAL_REQUEST, "approval.request", "asked for approval of") \
    X(APPROVAL_APPROVE, "approval.approve", "approved") \
    X(APPROVAL_DENY, "approval.deny", "denied") \
    X(APPROVAL_EXPIRE, "approval.expire", "had no decision on") \
    X(APPROVAL_LAPSE, "approval.lapse", "took back the unused approval of") \
    X(APPROVAL_CANCEL, "approval.cancel", "cancelled the approval of") \
    X(REVIEW_REQUEST, "review.request", "asked for a review of") \
    X(REVIEW_APPROVE, "review.approve", "accepted") \
    X(REVIEW_DENY, "review.deny", "rejected") \
    X(REVIEW_EXPIRE, "review.expire", "gave up the review of") \
    X(REVIEW_CANCEL, "review.cancel", "cancelled the review of") \
    X(REVIEW_OVERDUE, "finding.review_overdue", "has had no review in time of") \
    X(REVIEW_REJECTED, "finding.review_rejected", "found fault with") \
    X(GRANT_CREATE, "grant.create", "granted the rules of") \
    X(GRANT_REVOKE, "grant.revoke", "revoked the grant for") \
    X(GRANT_END, "grant.end", "ended the grant for") \
    X(WEBHOOK_LOST, "finding.webhook_lost", "could not tell a webhook of")

enum minute_kind {
#define X(name, code, deed) MINUTE_##name,
    MINUTE_KINDS(X)
#undef X
    MINUTE_KIND_COUNT,
};

/* The first ends with NULL. */
extern const char *const minute_codes[MINUTE_KIND_COUNT + 1];
extern const char *const minute_deeds[MINUTE_KIND_COUNT];

/* Of a MESSAGE_MINUTE. It goes on the node's record if its sandbox is not there. */
enum minute_part {
    MINUTE_PART_ID,      /* the approval's */
    MINUTE_PART_SANDBOX, /* its name */
    MINUTE_PART_SUMMARY, /* of the request */
    MINUTE_PART_RULE,    /* the id of the first that asked */
    MINUTE_PART_POLICY,  /* the hash of the one that had it */
    MINUTE_PART_PERSON,  /* who decided; empty if nobody did */
    MINUTE_PART_REASON,
    MINUTE_PART_PROCESS, /* only for a request: a struct actor */
    MINUTE_PART_DETAILS, /* a JSON object, whose members go under `unmapped` */
};

#define ANCESTRY_MAX_LENGTH 32
#define ANCESTRY_MAX_TEXTS_SIZE (48 * 1024)

/* Of a MESSAGE_ANCESTRY: a process, its parent, and so on. */
enum ancestry_part {
    ANCESTRY_ID,     /* the approval's */
    ANCESTRY_ACTORS, /* an array of struct actor */
    ANCESTRY_TEXTS,  /* for each of those, each enum ancestor_text and a NUL */
};

enum ancestor_text {
    ANCESTOR_NAME,
    ANCESTOR_PATH,
    ANCESTOR_SCRIPT,
    ANCESTOR_COMMAND_LINE,
    ANCESTOR_TEXT_COUNT,
};
