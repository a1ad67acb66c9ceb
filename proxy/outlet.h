/*
 * The worker's channel to the exporter, and each sandbox's share of it. A sandbox may have queued
 * only so much in proportion to the room that is left, so however many flood it, a quiet one's
 * event fits.
 */
#pragma once

#include <event2/event.h>

#include "userspace/ipc/audit_event.h"

struct outlet {
    struct event_base *base;
    int channel;
    uint64_t sent; /* bytes, as the kernel counts them; all but the last few have been read */

    bool refuses_unrecorded;
    bool has_assurance; /* the map, read-only */
    int assurance;
};

/* What one sandbox may still have in the channel. Starts zeroed. */
struct outlet_backlog {
    struct outlet_batch {
        uint64_t size;
        uint64_t end; /* the outlet's `sent` after its last event */
    } older, newer;
};

enum outlet_room {
    OUTLET_FULL,       /* what is left is for the gaps of sandboxes that end */
    OUTLET_FOR_URGENT, /* denials, findings and writes that carry a credential */
    OUTLET_FOR_ANY,
};

enum outlet_room outlet_room(const struct outlet *outlet, struct outlet_backlog *backlog);

/* It never waits. */
MUST_CHECK int outlet_send(struct outlet *outlet, struct outlet_backlog *backlog,
                           const struct audit_event *event);
