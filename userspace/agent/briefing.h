/*
 * What the node tells its helpers, for the first time or again after one has died. Each function
 * sends its calls and does not wait for their replies.
 */
#pragma once

#include "userspace/agent/node.h"

MUST_CHECK int briefing_send_audit(struct node *node, struct diag *diag);
MUST_CHECK int briefing_configure_exporter(struct node *node, struct diag *diag);
MUST_CHECK int briefing_configure_proxy(struct node *node, unsigned worker, struct diag *diag);

/* To any helper. */
MUST_CHECK int briefing_send_settings(struct node *node, struct helper *helper, bool with_roots,
                                      struct diag *diag);

MUST_CHECK int briefing_add_to_exporter(struct node *node, const struct sandbox *sandbox,
                                        struct diag *diag);
MUST_CHECK int briefing_add_to_proxy(struct node *node, const struct sandbox *sandbox,
                                     struct diag *diag);

/* The policy and the loans are those of `next`. */
MUST_CHECK int briefing_stage(struct node *node, const struct sandbox *sandbox,
                              const struct sandbox *next, struct diag *diag);
MUST_CHECK int briefing_send_quarantine(struct node *node, const struct sandbox *sandbox,
                                        bool is_quarantined, struct diag *diag);

/* Has a helper that was held back start reading. */
MUST_CHECK int briefing_conclude(struct node *node, struct helper *helper, struct diag *diag);
