/*
 * Asking the desks that a command can reach: an agent's, and in a state folder those of the
 * standalone runs too. Ids are unique, so a call on one is for whichever desk knows it.
 */
#pragma once

#include "userspace/client/client.h"
#include "userspace/ipc/desk_calls.h"

struct desk_errand {
    enum desk_call call;
    const char *id;          /* NULL for a list */
    const json_t *arguments; /* see DESK_PART_ARGUMENTS; or NULL */
};

/* `state_dir` is NULL if the client is for `--server`. The errors are the client's. */
MUST_CHECK int desks_ask(struct client *client, const char *state_dir,
                         const struct desk_errand *errand, json_t **out, struct diag *diag);
