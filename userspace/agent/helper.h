/* The agent's end of the proxy or the exporter: see userspace/ipc/calls.h. */
#pragma once

#include <sys/types.h>

#include "userspace/ipc/audit_event.h"
#include "userspace/ipc/calls.h"

typedef void helper_notice(void *context, const struct audit_event *event);

struct helper {
    const char *name; /* "proxy" runs `keyweir internal-proxy` */
    pid_t pid;
    int channel;
    unsigned unanswered;
    helper_notice *on_notice; /* NULL if it may send none */
    void *context;
};

#define HELPER_NONE(helper_name) ((struct helper){.name = (helper_name), .channel = -1})

/* It starts from a fresh exec with an empty environment, so it holds nothing of the agent's. */
MUST_CHECK int helper_start(struct helper *helper, struct diag *diag);

/* Sends a call and does not wait, so that both helpers can work at once. */
MUST_CHECK int helper_send(struct helper *helper, const struct message *call, struct diag *diag);

/* Waits for every reply that is owed. The last one's result must be `size` bytes, if that is not 0.
 */
MUST_CHECK int helper_await(struct helper *helper, void *result, size_t size, struct diag *diag);

/* Takes one message from a readable channel. It fails if the helper has died or is misbehaving. */
MUST_CHECK int helper_serve(struct helper *helper, struct diag *diag);

/* Tells it to finish, without waiting. */
void helper_dismiss(struct helper *helper);

/* Waits until it has gone, and says so if it did not end well. */
void helper_stop(struct helper *helper);
