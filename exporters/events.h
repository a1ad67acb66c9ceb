/* The writers of each class of event. Each is in the file of its name. */
#pragma once

#include "exporters/record.h"
#include "exporters/trail.h"

/* These two keep the process table up to date as well. */
void process_event_write_exec(struct trail *trail, const struct record *record);
void process_event_write_exit(struct trail *trail, const struct record *record);

void file_event_write(struct trail *trail, const struct record *record);

/* Any kind but EVENT_GAP. Its texts must be redacted. */
void network_event_write(struct trail *trail, const struct audit_event *event);

/* Writes a finding for each cause of loss that is owed one. What the sink refuses stays owed. */
void gap_event_write(struct trail *trail);

/* Fails, and writes nothing, unless `coverage` is empty or a JSON object. */
MUST_CHECK int lifecycle_event_write_attach(struct trail *trail, struct slice coverage,
                                            struct diag *diag);
void lifecycle_event_write_detach(struct trail *trail, const struct sandbox_ending *ending);

/* Writes what every lifecycle event has: the sandbox, its creator and its policy. */
void lifecycle_event_put_sandbox(struct trail *trail);

/* From a MESSAGE_EXPORTER_LIMIT and a MESSAGE_EXPORTER_WAIVER. */
void limit_event_write_hit(struct trail *trail, const struct message *call);
void limit_event_write_waiver(struct trail *trail, const struct message *call);
