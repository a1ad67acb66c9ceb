/*
 * What one sandbox has used of its `rate` and `upload` limits. Under an agent the book is a file
 * that the sandbox's worker maps, so that no crash gives anything back. Format 1, in the machine's
 * byte order; the agent writes the magic and never reads the rest.
 */
#pragma once

#include <stdint.h>

#define METER_BOOK_MAGIC "keyweir meters 1\n"

/* A period is counted in this many slices, and one more for the slice that has begun. */
#define METER_SLICES 60

/* Twice what a policy can use, so that those of the policy before need not make way. */
#define METER_BOOK_SLOTS 512

struct meter {
    uint64_t key;                      /* 0 for a slot that was never used */
    uint64_t period;                   /* in milliseconds */
    uint64_t newest;                   /* the slice last counted in, from the machine's start */
    uint64_t counts[METER_SLICES + 1]; /* by slice, modulo their number */
};

struct meter_book {
    char magic[sizeof(struct meter)];
    struct meter meters[METER_BOOK_SLOTS];
};
_Static_assert(sizeof(struct meter_book) == 513 * 512, "a stored format");
