#include "exporters/kafka/outlook.h"

#include <sys/param.h>

#include "userspace/base/clock.h"
#include "userspace/ipc/tally.h"

/* How long events may wait before that is a failure: with an error to explain it, and without. */
#define ERROR_PATIENCE NANOSECONDS_PER_SECOND
#define SILENCE_PATIENCE (10 * NANOSECONDS_PER_SECOND)
#define LONGEST_STRETCH (60 * NANOSECONDS_PER_SECOND)

bool outlook_is_full(const struct shipper *shipper)
{
    return shipper->backlog.bytes >= shipper->tuning.window_bytes ||
           shipper->backlog.parcel_count >= shipper->tuning.window_count;
}

/* It grows, or on a slow link no producer would live to deliver anything. */
static uint64_t stretch(const struct shipper *shipper, uint64_t patience)
{
    return patience >= LONGEST_STRETCH ? patience
                                       : MIN(patience * (shipper->stalls + 1), LONGEST_STRETCH);
}

bool outlook_is_stalled(const struct shipper *shipper, uint64_t now)
{
    uint64_t patience = stretch(shipper, shipper->tuning.patience);

    if (!shipper->knows_cluster)
        return now - shipper->started > patience;

    for (const struct lane *lane = shipper->backlog.lanes; lane; lane = lane->next) {
        const struct parcel *first = lane->parcels;
        uint64_t waited = first->sent ? now - MAX(first->sent, lane->moved) : 0;

        if (waited > patience || (waited > stretch(shipper, SILENCE_PATIENCE) && first->next &&
                                  outlook_is_full(shipper)))
            return true;
    }
    return false;
}

/* One that Kafka has refused, or else the one that has waited longest; or NULL. */
static const struct lane *find_worst(const struct backlog *backlog)
{
    const struct lane *worst = backlog->lanes;

    for (const struct lane *lane = worst; lane && !worst->was_refused; lane = lane->next) {
        if (lane->was_refused || lane->moved < worst->moved)
            worst = lane;
    }
    return worst;
}

static void describe_silence(struct shipper *shipper, const struct lane *worst)
{
    struct trouble *trouble = &shipper->trouble;

    trouble->kind = TROUBLE_SILENCE;
    if (shipper->sought || !worst)
        diag_set(&trouble->cause, "no broker answers");
    else
        diag_set(&trouble->cause, "the topic %s does not acknowledge the events with the key %s",
                 shipper->destination->topics[worst->topic], worst->shipment->uid);
}

void outlook_judge(struct shipper *shipper, uint64_t now)
{
    const struct lane *worst = find_worst(&shipper->backlog);
    uint64_t waited = now - (shipper->sought ?: worst ? worst->moved : now);
    bool is_refused = worst && worst->was_refused;
    bool was_failing = shipper->state == SHIPPER_FAILING;

    shipper->state = SHIPPER_FAILING;
    if (shipper->local.kind) {
        shipper->trouble = shipper->local;
    } else if (shipper->error.kind && (is_refused || waited > ERROR_PATIENCE)) {
        shipper->trouble = shipper->error;
    } else if (waited > SILENCE_PATIENCE) {
        describe_silence(shipper, worst);
    } else if (shipper->sought || is_refused) {
        shipper->state = was_failing ? SHIPPER_FAILING : SHIPPER_STARTING;
    } else if (!was_failing || waited <= ERROR_PATIENCE) {
        shipper->state = SHIPPER_OK;
    }

    /* Kept while nothing waits, it would be blamed for whatever goes wrong next. */
    if (!worst && shipper->knows_cluster && tally->kafka.is_connected)
        shipper->error.kind = 0;
}
