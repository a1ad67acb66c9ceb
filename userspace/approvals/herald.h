/*
 * The queue of webhooks. Each is stored until it is delivered or given up, so a restart loses none
 * and may repeat one. The herald signs; the keeper, which is not root, makes each attempt.
 */
#pragma once

#include "userspace/agent/node.h"
#include "userspace/approvals/shelf.h"
#include "userspace/approvals/tidings.h"

/* For each webhook. */
#define HERALD_MAX_QUEUED 4096
#define HERALD_MAX_UNDER_WAY 4
#define HERALD_MAX_ATTEMPTS 16

typedef void herald_loss(void *context, const char *approval_id, const char *why);

struct mailbox;

struct herald {
    struct node *node;
    struct shelf *shelf;
    herald_loss *on_loss;
    void *context;
    struct mailbox *mailboxes; /* one for each webhook that has been posted to */
    int64_t last_attempt;
};

/* Takes up what an earlier agent left. */
MUST_CHECK int herald_load(struct herald *herald, struct diag *diag);
void herald_clear(struct herald *herald);

bool herald_wants(const struct herald *herald, enum minute_kind kind);
void herald_announce(struct herald *herald, const struct tidings *tidings);

/* Makes the attempts that are due. Call it every second or more often. */
void herald_send(struct herald *herald);

void herald_take_outcome(struct herald *herald, const struct message *message);

/* An array, for the node's health; NULL without memory. */
json_t *herald_describe(const struct herald *herald);
