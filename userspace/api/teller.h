/* A confined process that turns a stream of events into a story, so that root parses neither. */
#pragma once

#include <sys/types.h>

#include "userspace/base/diag.h"

#define TELLER_PATIENCE_MS 120000 /* to read, to tell, and for the client to take it all */

/*
 * It reads the socket in `*stream`, which is closed and replaced by the one that it writes to.
 * -EBUSY while too many are at work.
 */
MUST_CHECK int teller_start(int *stream, pid_t *teller, struct diag *diag);

/* Ends it, unless it is 0, and makes it 0. */
void teller_stop(pid_t *teller);
