/* The agent's half of the node's audit file: it opens and renames what the exporter writes. */
#pragma once

#include "userspace/registry/registry_life.h"

struct audit_log;

/* `flag` is --audit or NULL, and goes before the configuration's file. It must outlast the result.
 */
MUST_CHECK int audit_log_new(struct event_base *base, const char *flag, struct audit_log **out,
                             struct diag *diag);
void audit_log_free(struct audit_log *log);

/* Opens the file, if there is one, and sets the setup's `audit`, which the caller closes. */
MUST_CHECK int audit_log_prepare(struct audit_log *log, struct registry_setup *setup,
                                 struct diag *diag);

/* From then on it rotates the file whenever the exporter has filled it. */
MUST_CHECK int audit_log_watch(struct audit_log *log, struct registry *registry, struct diag *diag);

/* Opens the file again, as after a rename from outside. With none configured, the last one stays.
 */
MUST_CHECK int audit_log_reopen(struct audit_log *log, const struct config *config,
                                struct diag *diag);
