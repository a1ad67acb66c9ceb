/* The response that tells a sandbox why its request did not go, in words that a model can act on.
 */
#pragma once

#include "proxy/outcome.h"

struct refusal {
    struct http_stream *answer; /* NULL without memory */
    int status;                 /* for the record */
    bool follows_request;       /* the client hears it only once it has sent all */
};

/*
 * In the inspected protocol's own form, or as a gRPC status, or else as problem+json. Of an
 * approval it tells the id and any reason given, and never where or by whom it is decided.
 */
struct refusal refusal_make(const struct outcome *outcome, const struct outcome_subject *subject);
