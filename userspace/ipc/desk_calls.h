/*
 * What `keyweir approvals` and its like ask of a standalone `run`, on the SOCK_SEQPACKET socket
 * STATE/desks/UID. Each call has a connection of its own. The two may be of different versions: a
 * change here needs a new DESK_PROTOCOL.
 */
#pragma once

#define DESK_FOLDER "desks"
#define DESK_PROTOCOL "keyweir desk calls 1"

/* Each is answered with a MESSAGE_REPLY, whose descriptor holds JSON as the API would give it. */
enum desk_call {
    DESK_LIST = 200,
    DESK_SHOW,
    DESK_APPROVE,
    DESK_DENY,
    DESK_LIST_GRANTS,
    DESK_REVOKE,
};

enum desk_part {
    DESK_PART_PROTOCOL,
    DESK_PART_ID,
    DESK_PART_ARGUMENTS, /* a JSON object: the API's body, or a list's `state` and `sandbox` */
};
