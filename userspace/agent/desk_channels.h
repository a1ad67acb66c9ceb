/* The desk's channels to the helpers. The node holds both ends, so what is queued outlives one. */
#pragma once

#include "userspace/agent/node.h"

MUST_CHECK int desk_channels_open(struct node *node, struct diag *diag);
void desk_channels_close(struct node *node);

/* Sends the helper its end, if there is one, and does not wait. */
MUST_CHECK int desk_channel_send(const struct desk_channel *channel, struct helper *helper,
                                 enum message_type call, struct diag *diag);
