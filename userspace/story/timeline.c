#include "userspace/story/timeline.h"

#include <sys/param.h>

static const char *const lane_words[LANE_COUNT] = {
    "processes", "files", "network", "approvals", "findings", "denials",
};

static size_t place_of(const struct timeline *timeline, uint64_t time)
{
    return (time >> timeline->scale) - (timeline->first >> timeline->scale);
}

static uint64_t start_of(const struct timeline *timeline, size_t place)
{
    return ((timeline->first >> timeline->scale) + place) << timeline->scale;
}

/* Each old step lies within one new step, since both are aligned powers of two. */
static void widen(struct timeline *timeline, uint64_t first, uint64_t last)
{
    struct timeline wider = {true, first, last, timeline->scale};

    while (place_of(&wider, last) >= TIMELINE_STEPS)
        wider.scale++;

    for (size_t lane = 0; lane < LANE_COUNT; lane++) {
        for (size_t i = 0; i <= place_of(timeline, timeline->last); i++)
            wider.counts[lane][place_of(&wider, start_of(timeline, i))] +=
                timeline->counts[lane][i];
    }
    *timeline = wider;
}

void timeline_reach(struct timeline *timeline, uint64_t time)
{
    if (!timeline->has_begun)
        *timeline = (struct timeline){true, time, time};

    if (time < timeline->first || place_of(timeline, time) >= TIMELINE_STEPS)
        widen(timeline, MIN(timeline->first, time), MAX(timeline->last, time));
    timeline->last = MAX(timeline->last, time);
}

void timeline_count(struct timeline *timeline, enum lane lane, uint64_t time)
{
    timeline_reach(timeline, time);
    timeline->counts[lane][place_of(timeline, time)]++;
}

json_t *timeline_tell(const struct timeline *timeline)
{
    json_t *lanes = json_object();

    for (size_t lane = 0; lane < LANE_COUNT; lane++) {
        json_t *counts = json_array();

        for (size_t i = 0; i <= place_of(timeline, timeline->last); i++)
            json_array_append_new(counts, json_integer((json_int_t)timeline->counts[lane][i]));
        json_object_set_new(lanes, lane_words[lane], counts);
    }
    return json_pack("{s:I, s:I, s:o}", "start", (json_int_t)start_of(timeline, 0), "step",
                     (json_int_t)1 << timeline->scale, "lanes", lanes);
}
