/* Approvals and grants for a terminal. Whatever a sandbox or an agent wrote is escaped. */
#pragma once

#include <jansson.h>

#include "userspace/base/buffer.h"

void approval_text_list(struct buffer *out, const json_t *approvals);
void approval_text_show(struct buffer *out, const json_t *approval);

/* One line on a decision that has been made. */
void approval_text_decision(struct buffer *out, const json_t *approval);

void approval_text_grants(struct buffer *out, const json_t *grants);
