/* How much happened when. Its steps double in length as the story grows. */
#pragma once

#include "userspace/story/deed.h"

#define TIMELINE_STEPS 160

enum lane {
    LANE_PROCESSES,
    LANE_FILES,
    LANE_NETWORK,
    LANE_APPROVALS,
    LANE_FINDINGS,
    LANE_DENIALS,
    LANE_COUNT,
};

/* Zeroed, it is empty. */
struct timeline {
    bool has_begun;
    uint64_t first;
    uint64_t last;
    unsigned scale; /* a step is 2 to this power of milliseconds, and starts at a multiple */
    uint64_t counts[LANE_COUNT][TIMELINE_STEPS];
};

/* Makes it reach that time, with no count. */
void timeline_reach(struct timeline *timeline, uint64_t time);
void timeline_count(struct timeline *timeline, enum lane lane, uint64_t time);

json_t *timeline_tell(const struct timeline *timeline);
