/*
 * The desk: the queues of approvals and reviews, the grants, and who may decide. The agent has one,
 * and so has a standalone `run` whose policy asks for people. It never waits for a helper.
 *
 * The errors: -EINVAL, a bad request; -EACCES, not this caller's to decide; -ENOENT, no such id;
 * -EEXIST, it was settled otherwise; -EAGAIN, it could not be recorded now. Any other is a fault.
 */
#pragma once

#include "userspace/agent/node.h"

#define DESK_MAX_LISTED 5000
#define DESK_USUALLY_LISTED 1000

struct desk;

/* Gets each MESSAGE_MINUTE of a standalone run. */
typedef void desk_listener(void *context, const struct message *minute);

struct desk_setup {
    struct node *node;     /* opened with `has_desk`; it must outlast the desk */
    const char *state_dir; /* NULL to keep all in memory */
    desk_listener *listener;
    void *context;
};

MUST_CHECK int desk_open(const struct desk_setup *setup, struct desk **out, struct diag *diag);
void desk_close(struct desk *desk);
DEFINE_AUTO(desk, struct desk *, desk_close)

/* An agent has adopted its sandboxes: what was pending for any other is cancelled. */
void desk_begin(struct desk *desk);

/* Readable when desk_serve() has something to do. Each call does a bounded part of that. */
int desk_news(const struct desk *desk);
void desk_serve(struct desk *desk);

/* Any may be NULL or 0. */
struct desk_query {
    const char *state; /* one of an approval's, `decided` or `all`; `pending` by default */
    const char *kind;
    const char *sandbox; /* a name or a unique id */
    const char *after;   /* an id: the list goes on from the one after it */
    uint64_t limit;
    bool is_newest_first;
};

MUST_CHECK int desk_list(struct desk *desk, const struct author *caller,
                         const struct desk_query *query, json_t **out, struct diag *diag);

/* With the request's details, if the caller is one who may decide on it. */
MUST_CHECK int desk_show(struct desk *desk, const struct author *caller, const char *id,
                         json_t **out, struct diag *diag);

/*
 * `terms` may be NULL, or have `reason` and, to approve, `for` and `count`. Deciding as has been
 * decided changes nothing. Each gives the approval.
 */
MUST_CHECK int desk_approve(struct desk *desk, const struct author *caller, const char *id,
                            const json_t *terms, json_t **out, struct diag *diag);
MUST_CHECK int desk_deny(struct desk *desk, const struct author *caller, const char *id,
                         const json_t *terms, json_t **out, struct diag *diag);

/* Those in force. `sandbox` may be NULL. A grant has the id of the approval that gave it. */
MUST_CHECK int desk_list_grants(struct desk *desk, const char *sandbox, json_t **out,
                                struct diag *diag);
MUST_CHECK int desk_revoke(struct desk *desk, const struct author *caller, const char *id,
                           json_t **out, struct diag *diag);

/* The name of the approval's sandbox, good until the desk next serves; or NULL. */
const char *desk_name_sandbox(struct desk *desk, const char *id);

/* An array with how each webhook fares; NULL without memory. */
json_t *desk_describe_webhooks(const struct desk *desk);
