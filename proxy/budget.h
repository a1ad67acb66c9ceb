/* A policy's `rate` and `upload`, for one sandbox's requests. Each refusal is a 429. */
#pragma once

#include "proxy/http/stream.h"
#include "proxy/meter.h"
#include "proxy/outcome.h"

/*
 * Is there room for the request's head, its declared body and each of its duties? If so, and
 * `spends`, it counts all of it but the body.
 */
bool budget_admit(struct meter_book *book, const struct verdict *verdict,
                  const struct http_head *request, bool spends, struct outcome *refusal);

/* For a piece of the body, or the trailers, before it is sent. */
bool budget_spend_upload(struct meter_book *book, const struct egress_entry *entry,
                         const struct http_piece *piece, struct outcome *refusal);
