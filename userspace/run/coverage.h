/* What `run` enforces and traces, by which mechanism, and what each leaves out. */
#pragma once

#include "userspace/base/buffer.h"

/* For the attach event. */
void coverage_as_json(struct buffer *out);

/* For --dry-run. */
void coverage_as_text(struct buffer *out);
