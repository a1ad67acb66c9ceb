#include "userspace/story/timeline.h"

#include <sys/param.h>

static const char *const lane_words[LANE_COUNT] = {
    "processes", "files", "network", "approvals", "findings", "denials",
};

static size_t place_of(const struct timeline *timeline, uint64_t time)
{
    return (time - timeline->start) / timeline->step;
}

/* Each old step lies within one new step, since both are aligned powers of two. */
static void rescale(struct timeline *timeline)
{
    struct timeline wider = {timeline->first, timeline->last, .step = timeline->step};

    while (wider.last / wider.step - wider.first / wider.step >= TIMELINE_STEPS)
        wider.step *= 2;
    wider.start = wider.first / wider.step * wider.step;

    for (size_t lane = 0; lane < LANE_COUNT; lane++) {
        for (size_t i = 0; i < TIMELINE_STEPS; i++) {
            if (timeline->counts[lane][i] > 0)
                wider.counts[lane][place_of(&wider, timeline->start + i * timeline->step)] +=
                    timeline->counts[lane][i];
        }
    }
    *timeline = wider;
}

void timeline_reach(struct timeline *timeline, uint64_t time)
{
    if (timeline->step == 0)
        *timeline = (struct timeline){time, time, time, .step = 1};

    timeline->first = MIN(timeline->first, time);
    timeline->last = MAX(timeline->last, time);
    if (time < timeline->start || place_of(timeline, time) >= TIMELINE_STEPS)
        rescale(timeline);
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

        for (size_t i = 0; timeline->step > 0 && i <= place_of(timeline, timeline->last); i++)
            json_array_append_new(counts, json_integer((json_int_t)timeline->counts[lane][i]));
        json_object_set_new(lanes, lane_words[lane], counts);
    }
    return json_pack("{s:I, s:I, s:o}", "start", (json_int_t)timeline->start, "step",
                     (json_int_t)timeline->step, "lanes", lanes);
}
