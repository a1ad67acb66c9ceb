/* Frames out of one segment at a time, in a few MiB of memory whatever is in it. */
#pragma once

#include "exporters/frame.h"
#include "exporters/segment.h"

struct segment_window {
    struct segment_source source;
    struct buffer bytes; /* what was last read, of this source or an earlier one */
    uint64_t position;   /* of those */
};

void segment_window_init(struct segment_window *window);
void segment_window_close(struct segment_window *window);

/* The frame at `position`, if it was read already. It moves that past it. */
bool segment_window_take(struct segment_window *window, uint64_t *position, struct frame *frame);

/*
 * Likewise for the source's first frame from `position` on, past any damage. It reads nothing from
 * `end` on, and gives -ENODATA if there is none before. A frame is good until the next call, and
 * its checksum is the caller's to check.
 */
MUST_CHECK int segment_window_read(struct segment_window *window, uint64_t *position, uint64_t end,
                                   struct frame *frame);
