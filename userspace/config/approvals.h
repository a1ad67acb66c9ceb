/* What the configuration says of approvals and reviews, and of whom to tell. */
#pragma once

#include "userspace/base/secret.h"
#include "userspace/ipc/minute.h"
#include "userspace/policy/quantity.h"

#define CONFIG_MAX_WEBHOOKS 8

/* The times are in milliseconds. */
struct approval_settings {
    uint64_t decide_within; /* or a pending approval expires */
    uint64_t use_within;    /* or an approved one lapses */
    uint64_t deny_for;      /* identical requests are denied without asking */
    uint64_t review_within; /* or a review is overdue */
    uint64_t longest_grant;
    uint64_t keep; /* what is settled, and a review that is overdue */

    /* Pending approvals, and as many reviews. */
    uint32_t per_sandbox;
    uint32_t per_node;

    bool allows_self_approval;
};

#define APPROVAL_SETTINGS_DEFAULT \
    ((struct approval_settings){ \
        .decide_within = MILLISECONDS_PER_DAY, \
        .use_within = 15 * 60 * 1000, \
        .deny_for = 10 * 60 * 1000, \
        .review_within = MILLISECONDS_PER_DAY, \
        .longest_grant = 7 * MILLISECONDS_PER_DAY, \
        .keep = 7 * MILLISECONDS_PER_DAY, \
        .per_sandbox = 1024, \
        .per_node = 16384, \
    })

enum webhook_format {
    WEBHOOK_JSON,
    WEBHOOK_SLACK,
};

struct webhook {
    const char *name;
    enum webhook_format format;
    unsigned events;    /* a bit for each enum minute_kind */
    struct secret *url; /* Slack's is all that a sender needs */
    struct secret *key; /* that signs, decoded; NULL only for Slack */
    const char *url_file;
    const char *key_file; /* each is NULL unless it came from one */
};
