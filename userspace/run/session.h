/* One run: what it has made, from the first namespace to the command's end. */
#pragma once

#include "userspace/agent/lease.h"
#include "userspace/run/bubblewrap.h"
#include "userspace/run/report.h"
#include "userspace/run/sentry.h"
#include "userspace/run/streams.h"
#include "userspace/run/summons.h"
#include "userspace/run/terminal.h"
#include "userspace/run/warden.h"

struct session {
    struct plan *plan;
    struct lease lease;
    struct buffer cgroups; /* as the lease lists them */
    int audit;
    struct netns inside;

    struct station *station; /* NULL until the sandbox has been started */
    struct bubblewrap bubblewrap;
    struct sentry sentry;
    struct streams streams;
    struct terminal terminal;
    struct report report;
    struct summons summons;
    struct warden warden;
    bool interrupted; /* by the key, on a terminal that sent this process the signal */
};

void session_init(struct session *session, struct plan *plan);

/* On success, enforcement is in force and the init is waiting to start the command. */
MUST_CHECK int session_open(struct session *session, struct diag *diag);

/* Ends every process, completes the record and removes everything. It fails if the record is not
 * whole. */
MUST_CHECK int session_close(struct session *session, struct sandbox_ending *ending,
                             struct diag *diag);
