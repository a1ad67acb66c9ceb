/* The node's end of the keeper, which is started when a credential first needs it. */
#pragma once

#include "userspace/agent/node.h"

/* NULL until it has been started. From then on it is the last of the node's helpers. */
static inline struct helper *node_keeper(struct node *node)
{
    return node->helper_count > 1 + node->worker_count ? &node->helpers[node->helper_count - 1]
                                                       : NULL;
}

/* Starts it for webhooks, or a Vault token, which is renewed even while no sandbox uses it. */
MUST_CHECK int custody_follow_config(struct node *node, struct diag *diag);

/* Tells it of the sandbox's terms, in place of any before, if either concern it. It waits. */
MUST_CHECK int custody_add(struct node *node, struct sandbox *sandbox, struct diag *diag);

/* Likewise after an update. If that fails, the sandbox is left with no kept credential. */
void custody_update(struct node *node, struct sandbox *sandbox);
void custody_remove(struct node *node, struct sandbox *sandbox);

/* Has it get each of the sandbox's credentials. That can take seconds, so it is not for an agent.
 */
MUST_CHECK int custody_check(struct node *node, const struct sandbox *sandbox, struct diag *diag);

/* An object from the name of each kept credential that is known to be failing to why; or NULL. */
json_t *custody_troubles(struct node *node, const struct sandbox *sandbox);

/* For a keeper that has just been started: all that it must know. */
MUST_CHECK int custody_refill(struct node *node, struct diag *diag);

/* These two send and do not wait. The second does nothing while there is no keeper. */
MUST_CHECK int custody_send_settings(struct node *node, struct diag *diag);
MUST_CHECK int custody_connect_proxy(struct node *node, unsigned worker, struct diag *diag);
