/* The gap that a topic gets in place of events that it never will. */
#pragma once

#include "exporters/kafka/progress.h"
#include "exporters/trail.h"

enum stand_in_cause {
    STAND_IN_DROPPED,
    STAND_IN_TOO_LARGE,
    STAND_IN_FORGOTTEN, /* dropped, and of records that the spool no longer knows */
};

struct stand_in {
    enum stand_in_cause cause;
    uint64_t first; /* a sequence; if forgotten, a number among all of the node's events */
    uint64_t count;
};

/* One line with no line end, good until the outlet's next. Empty without memory. */
struct slice stand_in_render(struct outlet *outlet, const struct lane *lane,
                             const struct stand_in *stand_in);
