#include "exporters/allowance.h"

#include <sys/param.h>

#include "userspace/base/clock.h"

bool allowance_take(struct allowance *allowance, uint32_t rate, enum event_rank rank, uint64_t time)
{
    if (rate == 0)
        return true;

    /* By the events' own times, so that a backlog in the exporter costs a sandbox nothing. */
    if (time > allowance->now)
        allowance->now = time;
    if (allowance->until < allowance->now)
        allowance->until = allowance->now;

    uint64_t until = allowance->until + NANOSECONDS_PER_SECOND / rate;
    if (until - allowance->now > (ALLOWANCE_BURST_SECONDS + rank) * NANOSECONDS_PER_SECOND)
        return false;

    allowance->until = until;
    return true;
}

void allowance_charge(struct allowance *allowance, uint32_t rate, size_t size)
{
    if (rate == 0 || size < ALLOWANCE_EVENT_SIZE)
        return;

    uint64_t empty =
        allowance->now + (ALLOWANCE_BURST_SECONDS + RANK_COUNT - 1) * NANOSECONDS_PER_SECOND;
    uint64_t cost = size / ALLOWANCE_EVENT_SIZE * (NANOSECONDS_PER_SECOND / rate);

    allowance->until = MIN(allowance->until + cost, empty);
}
