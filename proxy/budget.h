/* A policy's `rate` and `upload`, for one sandbox's requests. Each refusal is a 429. */
#pragma once

#include "proxy/http/stream.h"
#include "proxy/meter.h"
#include "proxy/outcome.h"

/* Call it when a policy comes into force. */
void budget_take_up(struct meter_book *book, const struct policy *policy);

/*
 * Is there room for the request's head, its body and each of its duties? The body is as long as it
 * declares, and no shorter than `read_ahead`. If so, and `spends`, it counts all but the body.
 */
bool budget_admit(struct meter_book *book, const struct verdict *verdict,
                  const struct http_head *request, size_t read_ahead, bool spends,
                  struct outcome *refusal);

/* For a piece of the body, or the trailers, before it is sent. */
bool budget_spend_upload(struct meter_book *book, const struct egress_entry *entry,
                         const struct http_piece *piece, struct outcome *refusal);
