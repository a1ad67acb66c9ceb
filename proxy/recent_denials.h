/* The latest distinct denials of one sandbox, as it may read them itself. */
#pragma once

#include <jansson.h>

#include "userspace/base/buffer.h"
#include "userspace/ipc/audit_event.h"

#define RECENT_DENIALS_MAX 64

/* The longest that the list can be, with every byte of every text escaped. */
#define RECENT_DENIALS_MAX_JSON_SIZE (RECENT_DENIALS_MAX * 8192)

struct recent_denial {
    json_t *description;
    uint64_t count;
};

/* Starts zeroed. The most recent comes first. */
struct recent_denials {
    struct recent_denial items[RECENT_DENIALS_MAX];
    size_t count;
};

/* Counts a repeat, or takes the place of the denial that was seen longest ago. */
void recent_denials_add(struct recent_denials *denials, const struct audit_event *event);

/* Appends a JSON array and a line end. */
void recent_denials_list(const struct recent_denials *denials, struct buffer *out);

void recent_denials_clear(struct recent_denials *denials);
