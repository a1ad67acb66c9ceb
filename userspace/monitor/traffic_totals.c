#include "userspace/monitor/traffic_totals.h"

#include <string.h>

#include "userspace/policy/loader.h"

_Static_assert(NAME_MAX_SIZE <= TALLY_NAME_SIZE, "no two names are cut to one");

static void add_histogram(struct histogram *total, const struct histogram *part)
{
    for (size_t i = 0; i < ARRAY_SIZE(total->counts); i++)
        total->counts[i] += part->counts[i];
    total->microseconds += part->microseconds;
}

static uint64_t *find_uses(struct traffic_totals *totals, struct credential_roll *roll,
                           const struct credential_tally *slot)
{
    char name[TALLY_NAME_SIZE + 1] = {0};

    memcpy(name, slot->name, TALLY_NAME_SIZE);
    for (size_t i = 0; i < roll->count; i++) {
        if (strcmp(roll->names[i], name) == 0)
            return &totals->credential_uses[i];
    }

    if (roll->count == TALLY_MAX_CREDENTIALS || !name[0] || !text_has_only(slice_of(name), "-_."))
        return &totals->other_credential_uses;

    memcpy(roll->names[roll->count], name, sizeof(name));
    return &totals->credential_uses[roll->count++];
}

void traffic_totals_add(struct traffic_totals *totals, const struct proxy_tally *worker,
                        struct credential_roll *roll)
{
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        for (enum event_action action = 0; action < EVENT_ACTION_COUNT; action++) {
            for (enum reason reason = 0; reason < REASON_COUNT; reason++)
                totals->events[kind][action][reason] += worker->events[kind][action][reason];
        }
    }

    for (size_t i = 0; i < TALLY_MAX_CREDENTIALS; i++) {
        uint64_t uses = __atomic_load_n(&worker->credentials[i].uses, __ATOMIC_ACQUIRE);

        if (uses > 0)
            *find_uses(totals, roll, &worker->credentials[i]) += uses;
    }

    totals->other_credential_uses += worker->other_credential_uses;
    add_histogram(&totals->origin_responses, &worker->origin_responses);
    add_histogram(&totals->rulings, &worker->rulings);
    add_histogram(&totals->lookups, &worker->lookups);
}
