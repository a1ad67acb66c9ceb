/* What `run` says of requests that need a person, with the command for a second terminal. */
#pragma once

#include "userspace/run/plan.h"
#include "userspace/run/report.h"

struct summons {
    struct report *report;
    bool uses_agent;
    struct buffer program; /* "sudo keyweir" */
    struct buffer flags;   /* " --state-dir DIR", or nothing */
    uint64_t reviews;      /* that are open */
    uint64_t unreviewed;   /* that ended so, with the run */
    bool wants_attention;  /* a request has begun to wait */
};

/* If the policy can hold a request, it says where to look: a full screen hides later lines. */
void summons_init(struct summons *summons, const struct plan *plan, struct report *report);

/* A desk_listener for a struct summons. */
void summons_hear(void *summons, const struct message *minute);

/* Reports what has become of the reviews, and frees it. */
void summons_finish(struct summons *summons);
