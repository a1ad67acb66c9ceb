/*
 * A fingerprint of every event that has been read, to tell a redelivery from a forgery. Past a few
 * MiB they go to a temporary file that has no name.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "userspace/base/diag.h"

#define FINGERPRINTS_PER_PAGE 32

struct fingerprints;

/* The part of one log's that is in use. Start with zero, and a number that no other log has. */
struct fingerprint_page {
    uint64_t log;
    uint64_t index;
    bool is_changed;
    uint64_t slots[FINGERPRINTS_PER_PAGE];
};

MUST_CHECK int fingerprints_open(struct fingerprints **out, struct diag *diag);
void fingerprints_free(struct fingerprints *fingerprints);

/* Gives in `earlier` what it had for the event. If that is 0, it has `fingerprint` from then on. */
MUST_CHECK int fingerprints_note(struct fingerprints *fingerprints, struct fingerprint_page *page,
                                 uint64_t sequence, uint64_t fingerprint, uint64_t *earlier,
                                 struct diag *diag);
