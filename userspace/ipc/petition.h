/*
 * Between a proxy worker and the desk, where people decide. These are not calls, and neither end
 * waits for room. A petition is answered at once. If that answer is ANSWER_PENDING, one more comes
 * when it is settled, unless the petition has been withdrawn.
 */
#pragma once

#include "bpf/shared.h"
#include "userspace/ipc/message.h"

#define APPROVAL_ID_SIZE 26 /* lower-case letters and digits */
#define APPROVAL_URL_MAX_SIZE 512
#define APPROVAL_NAME_MAX_SIZE 256    /* of who decided */
#define APPROVAL_REASON_MAX_SIZE 1024 /* that they gave */

#define PETITION_FINGERPRINT_SIZE 32
#define PETITION_MAX_DUTIES 16
#define PETITION_NAME_MAX_SIZE 128 /* of a rule's id, and of a group */

/*
 * What the approver sees, as the sandbox sent it and before any credential is put in. They may hold
 * any bytes, and hold no secret. One that is longer than its limit is cut in sending.
 */
enum petition_text {
    PETITION_METHOD,
    PETITION_HOST,
    PETITION_URL,        /* whole, with its query; it goes in no event or webhook */
    PETITION_SUMMARY,    /* one line with no query or argument, for lists, events and webhooks */
    PETITION_PROTOCOL,   /* http, or the inspector's name */
    PETITION_OPERATIONS, /* a line for each that an inspector found */
    PETITION_HEADERS,    /* a line for each, as "name: value" */
    PETITION_BODY,       /* or the arguments; decoded, if it had a content coding */
    PETITION_CREDENTIAL, /* the name of the one that it would carry */
    PETITION_WARNINGS, /* a line for each thing that is cut, hidden or otherwise not as it seems */

    /* Not shown. Those of the petition that opened an approval come back with ANSWER_APPROVED. */
    PETITION_PINS,
    PETITION_TEXT_COUNT,
};

#define PETITION_BODY_MAX_SIZE (64 * 1024)
#define PETITION_PINS_MAX_SIZE (16 * 1024)
extern const size_t petition_text_limits[PETITION_TEXT_COUNT];

/* A rule of the tier `review` or `approve` that the request met. */
struct petition_duty {
    uint64_t digest;
    uint32_t count;
    uint32_t is_held;                          /* 1 for `approve`, 0 for `review` */
    char rule[PETITION_NAME_MAX_SIZE + 8];     /* its id */
    char approver[PETITION_NAME_MAX_SIZE + 8]; /* empty for any who may approve */
};

struct petition_facts {
    uint64_t ticket;    /* not 0. A worker counts from a random start, unlike its predecessor's */
    uint64_t body_size; /* as it is sent; 0 if a review's was not read */
    struct actor actor;

    /* Over all that would be sent and that a retry repeats. A review needs none. */
    uint8_t fingerprint[PETITION_FINGERPRINT_SIZE];
    uint8_t body_digest[PETITION_FINGERPRINT_SIZE]; /* SHA-256; zeros unless all was read */
    uint32_t cut; /* a bit for each enum petition_text that does not show all there is */
    uint32_t duty_count;
};
_Static_assert(sizeof(struct petition_facts) == 128, "no hidden padding");

/* It is held if any of its duties is; else it is a review. */
struct petition {
    uint32_t sandbox;
    struct petition_facts facts;
    struct petition_duty duties[PETITION_MAX_DUTIES];
    struct slice text[PETITION_TEXT_COUNT];
};

enum answer_kind {
    ANSWER_QUEUED,      /* a review is stored: forward it */
    ANSWER_PENDING,     /* go on holding it */
    ANSWER_APPROVED,    /* forward it: the approval, or the grant's share, is spent already */
    ANSWER_DENIED,      /* now, or a while ago */
    ANSWER_EXPIRED,     /* nobody decided in time */
    ANSWER_USED,        /* an identical request, which waited too, has had the approval */
    ANSWER_CANCELLED,   /* by an update, a quarantine or a detach; `reason` says which */
    ANSWER_FULL,        /* there is no room in the queue; `reason` says in which */
    ANSWER_UNAVAILABLE, /* it could not be stored */
    ANSWER_KIND_COUNT,
};

/* The desk's answer. Its texts are terminated, and empty where they do not apply. */
struct petition_answer {
    uint64_t ticket;
    uint64_t expires; /* in milliseconds since 1970; for a review, its deadline */
    uint32_t kind;
    uint32_t is_by_grant; /* `id` is then of the approval that gave the grant */
    char id[APPROVAL_ID_SIZE + 6];
    char url[APPROVAL_URL_MAX_SIZE + 8];
    char decided_by[APPROVAL_NAME_MAX_SIZE + 8];
    char reason[APPROVAL_REASON_MAX_SIZE + 8];
    struct slice pins; /* empty by a grant; in one that was received, they stay the message's */
};

bool petition_is_held(const struct petition *petition);

/* Each gives -EAGAIN if the channel is full. */
MUST_CHECK int petition_send(int channel, const struct petition *petition);
MUST_CHECK int petition_send_answer(int channel, uint32_t sandbox,
                                    const struct petition_answer *answer);

/* The request is no longer held. Its approval stays pending, for a retry. */
MUST_CHECK int petition_withdraw(int channel, uint32_t sandbox, uint64_t ticket);

/*
 * Nothing was sent under this ANSWER_APPROVED: its ticket was withdrawn or is unknown, or the
 * request failed before it left. The approval is good for another. A grant's count stays spent.
 * After ANSWER_QUEUED it cancels the review, unless that has been decided.
 */
MUST_CHECK int petition_return(int channel, uint32_t sandbox, const struct petition_answer *answer);

/* False unless it is of that type, with every field in range. The texts stay the message's. */
bool petition_from_message(const struct message *message, struct petition *petition);
bool petition_answer_from_message(const struct message *message, struct petition_answer *answer);
