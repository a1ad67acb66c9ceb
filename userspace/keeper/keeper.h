/* The keeper's state: its sandboxes, and the channels on which the proxy's workers ask for them. */
#pragma once

#include "userspace/keeper/postman.h"
#include "userspace/keeper/vault_session.h"
#include "userspace/keeper/ward.h"

/* A MESSAGE_KEEPER_CHECK that has not been answered yet. */
struct check {
    struct ward *ward; /* NULL if there is none */
    size_t next;       /* the credential that is awaited */
    struct event *deadline;
};

struct keeper {
    int control;
    struct depot depot;
    struct wardship wardship;
    struct vault_session *vault; /* held here, so that it outlasts the sandboxes */
    struct ward *wards;
    struct event *workers[CONFIG_MAX_WORKERS];
    struct check check;
    struct postman postman;
};

/* It answers checks on `control`, which stays the caller's. NULL without memory. */
struct keeper *keeper_new(struct event_base *base, int control);

/* Runs the loop for a bounded time, until the tokens of every sandbox have been revoked. */
void keeper_free(struct keeper *keeper);

/* Any call but MESSAGE_KEEPER_CONFIGURE. -EINPROGRESS if the keeper sends the reply itself. */
MUST_CHECK int keeper_answer(struct keeper *keeper, struct message *call, struct buffer *result,
                             struct diag *diag);
