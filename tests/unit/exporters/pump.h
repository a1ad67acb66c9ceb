/* A real ring, which a few BPF instructions fill from an array map. They are attached to nothing.
 */
#pragma once

#include "userspace/base/auto.h"
#include "userspace/base/slice.h"

#define PUMP_MAX_RECORD_SIZE 512

struct pump {
    int ring;
    int stage;
    int programs[PUMP_MAX_RECORD_SIZE + 1]; /* by the size that they copy */
};

/* Call pump_close() even if it fails. -EPERM without root. */
MUST_CHECK int pump_open(struct pump *pump, uint32_t ring_size);
void pump_close(struct pump *pump);

/* Puts so many copies of the record in the ring. */
MUST_CHECK int pump_put(struct pump *pump, struct slice record, int count);
