/* http://keyweir.internal/: what a sandbox may know about itself. */
#pragma once

#include "proxy/http/stream.h"
#include "proxy/tenant.h"

/* NULL without memory. The stream must not outlive the tenant. */
struct http_stream *internal_answer(struct tenant *tenant, const struct http_head *request);
