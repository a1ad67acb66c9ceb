/* What a webhook says, in each of its formats, and how it is signed. */
#pragma once

#include <jansson.h>

#include "userspace/config/approvals.h"

struct tidings {
    enum minute_kind kind;
    const char *approval_id;
    const char *person; /* these two may be NULL */
    const char *reason;
    json_t *approval; /* as the API gives it; it has no body, query or header */
};

/* The body, as JSON to free(); or NULL. `now` is since 1970, in milliseconds. */
char *tidings_render(const struct tidings *tidings, enum webhook_format format, uint64_t now);

struct webhook_signature {
    char text[64]; /* "v1," and base64; empty on failure */
};

/* As Standard Webhooks has it: HMAC-SHA256 of the three, with dots between. */
struct webhook_signature tidings_sign(const struct secret *key, struct slice id,
                                      struct slice timestamp, struct slice body);
