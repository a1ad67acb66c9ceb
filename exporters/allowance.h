/*
 * One sandbox's quota of events. It refills at a steady rate, and each rank may borrow further
 * ahead than the one below it. So a flood of one rank leaves room for all that are above it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum event_rank {
    RANK_FILE,
    RANK_ORDINARY, /* processes, and what was allowed */
    RANK_DENIAL,
    RANK_FINDING,
    RANK_COUNT,
};

/* How many seconds' worth the lowest rank may use at once. Each one above it has a second more. */
#define ALLOWANCE_BURST_SECONDS 2

/* An event counts once more for each of these in its line. */
#define ALLOWANCE_EVENT_SIZE 2048

/* Zero is a full one. */
struct allowance {
    uint64_t now;   /* the latest time that it was told of */
    uint64_t until; /* when all that it has given out will have been earned */
};

/* `rate` is events each second, or 0 for no quota. `time` is when the event happened. */
bool allowance_take(struct allowance *allowance, uint32_t rate, enum event_rank rank,
                    uint64_t time);

/* For an event that has been written. It leaves no debt beyond an allowance that is empty. */
void allowance_charge(struct allowance *allowance, uint32_t rate, size_t size);
