#include "exporters/kafka/stand_in.h"

#include <inttypes.h>

#include "exporters/ocsf.h"
#include "userspace/base/clock.h"

static const struct {
    const char *word;
    const char *phrase;
} causes[] = {
    [STAND_IN_DROPPED] = {"not_delivered", "no longer in the node's spool"},
    [STAND_IN_TOO_LARGE] = {"too_large", "over Kafka's limit on the size of a message"},
    [STAND_IN_FORGOTTEN] = {"not_delivered",
                            "of sandboxes that have ended, and no longer in the node's spool"},
};

struct slice stand_in_render(struct outlet *outlet, const struct lane *lane,
                             const struct stand_in *stand_in)
{
    struct ocsf_heading heading = ocsf_finding_heading("finding.gap", clock_now());
    const char *log = log_names[lane->topic];
    bool is_of_lane = stand_in->cause != STAND_IN_FORGOTTEN;
    char no_tags[] = "[]";
    struct trail trail = {
        .outlet = outlet,
        .uid = lane->shipment->uid,
        .missing_from = is_of_lane ? log : NULL,
        .tags = {no_tags, sizeof(no_tags) - 1},
        .sequences[LOG_KIND_DELIVERY] = stand_in->first - 1,
    };

    heading.is_for_one_reader = true;
    struct buffer *out = ocsf_begin(&trail, &heading);
    ocsf_put_finding(&trail, "Gap in the delivery");
    ocsf_begin_unmapped_for(&trail, slice_of(lane->shipment->name));
    json_put_string(out, "cause", causes[stand_in->cause].word);
    json_put_number(out, "lost", stand_in->count);
    if (is_of_lane) {
        json_put_string(out, "log", log);
        json_put_number(out, "first_sequence", stand_in->first);
    }

    buffer_format(&outlet->message, "%" PRIu64 " event%s missing here: %s", stand_in->count,
                  stand_in->count == 1 ? " is" : "s are", causes[stand_in->cause].phrase);
    ocsf_end(&trail);
    return out->failed ? SLICE("") : slice_trim(buffer_slice(out));
}
