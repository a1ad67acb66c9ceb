/* The exporter's end of its channel to the desk: see MESSAGE_EXPORTER_DESK. */
#pragma once

#include "exporters/intake.h"

#define MINUTES_PER_STEP 16
#define MINUTES_PER_DRAIN 65536 /* more than the channel holds */

/* Records up to `most`, and tells the desk of each process that asked. `channel` may be -1. */
void minutes_take(int channel, size_t most, struct exporter *exporter, struct intake *intake);

/* From a MESSAGE_MINUTE. `process` may be NULL. */
void minute_event_write(struct trail *trail, const struct message *message,
                        const struct actor *process);
