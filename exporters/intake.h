/*
 * Reads the kernel's ring and the proxy's channels, and merges them by time. An event of the
 * proxy's waits for the records that are older, so its process is known; and a refused packet waits
 * for the events that are older, so the lookup that gave its address is.
 */
#pragma once

#include <poll.h>

#include "exporters/exporter.h"

#define INTAKE_MAX_CHANNELS 64
#define INTAKE_MAX_FDS 2

struct intake;

/* Call before confinement. Owns `ring`. NULL with errno set. */
struct intake *intake_new(struct exporter *exporter, int ring);
void intake_free(struct intake *intake);

/* For the next worker, from 0. Owns `channel`, even if it fails. */
MUST_CHECK bool intake_add_channel(struct intake *intake, int channel);

/* What to wait for when intake_step() has returned false. Returns how many. */
size_t intake_list_fds(const struct intake *intake, struct pollfd fds[INTAKE_MAX_FDS]);

/* Hands the exporter a bounded number of items. True if more may be waiting. */
bool intake_step(struct intake *intake);

/* Hands it all that is waiting now. It ends even while other sandboxes keep the sources busy. */
void intake_drain(struct intake *intake);
