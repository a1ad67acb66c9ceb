/* Renews the assurance while the record is kept, and records each spell in which egress is refused.
 */
#pragma once

#include "exporters/trail.h"
#include "userspace/ipc/assurance.h"

struct assurer {
    struct assurance *row; /* the map's, or NULL. It outlives this process */
    bool refuses;          /* the node lets no egress begin without an assurance */
};

/* `map` stays the caller's. */
MUST_CHECK int assurer_open(struct assurer *assurer, int map, struct diag *diag);

/* Lets the assurance lapse at once. */
void assurer_close(struct assurer *assurer);

/* Call it each second, and whenever the trouble may have changed. It writes on `node`. */
void assurer_renew(struct assurer *assurer, enum record_trouble trouble, struct trail *node);
