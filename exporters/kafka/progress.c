#include "exporters/kafka/progress.h"

#include <string.h>

#include "exporters/ledger.h"

/* Each segment restates the ended records that the exporter remembers, so more must be kept. */
#define KEPT_ENDED (3 * (size_t)LEDGER_MAX_ENDED)

/*
 * Two of the largest segments: a record that is silent for so long has been forgotten. That counts
 * only up to a commit, for after segments were dropped it may be in the rest of a checkpoint.
 */
#define LONGEST_SILENCE (512ull * 1024 * 1024)

struct shipment *progress_find_or_add(struct progress *progress, struct slice uid)
{
    struct shipment *shipment = NULL;

    HASH_FIND(hh, progress->shipments, uid.data, uid.size, shipment);
    if (shipment || HASH_COUNT(progress->shipments) >= PROGRESS_MAX_RECORDS)
        return shipment;

    shipment = calloc(1, sizeof(*shipment) + uid.size + 1);
    if (!shipment)
        return NULL;

    memcpy(shipment->uid, uid.data, uid.size);
    shipment->last_position = progress->position;
    for (size_t i = 0; i < TOPIC_COUNT; i++)
        shipment->lanes[i] = (struct lane){shipment, i};
    HASH_ADD_KEYPTR(hh, progress->shipments, shipment->uid, uid.size, shipment);
    return shipment;
}

static void forget(struct progress *progress, struct shipment *shipment)
{
    HASH_DELETE(hh, progress->shipments, shipment);
    free(shipment->name);
    free(shipment);
}

static bool is_behind(const struct progress *progress, const struct shipment *shipment)
{
    return shipment->last_position <= progress->position && !shipment->lanes[0].parcels &&
           !shipment->lanes[1].parcels;
}

static int compare_ages(const struct shipment *left, const struct shipment *right)
{
    return (left->last_position > right->last_position) -
           (left->last_position < right->last_position);
}

void progress_tidy(struct progress *progress)
{
    struct shipment *shipment = NULL;
    struct shipment *next = NULL;
    size_t ended = 0;

    for (shipment = progress->shipments; shipment; shipment = shipment->hh.next)
        ended += shipment->is_ended && is_behind(progress, shipment);
    if (ended > KEPT_ENDED)
        HASH_SORT(progress->shipments, compare_ages);

    HASH_ITER(hh, progress->shipments, shipment, next) {
        if (!is_behind(progress, shipment))
            continue;
        if (shipment->is_ended ? ended-- > KEPT_ENDED
                               : progress->surveyed > shipment->last_position + LONGEST_SILENCE)
            forget(progress, shipment);
    }
}

void progress_clear(struct progress *progress)
{
    while (progress->shipments)
        forget(progress, progress->shipments);
    *progress = (struct progress){0};
}
