/* The records of all of a node's sandboxes. It reads no channel and no ring: it is handed items. */
#pragma once

#include "exporters/record.h"
#include "exporters/trail.h"

struct exporter {
    struct outlet outlet;
    int counters; /* the map `sandboxes` */
    struct trail *trails;
};

/* Owns `sink`, which may be NULL, and `counters`, even if it returns NULL. */
struct exporter *exporter_new(struct slice hostname, struct sink *sink, int counters);

/* Writes what the sandboxes that remain are owed, and flushes. They get no sandbox.detach. */
void exporter_free(struct exporter *exporter);
DEFINE_AUTO(exporter, struct exporter *, exporter_free)

/* Answer MESSAGE_EXPORTER_ADD, _REMOVE and _PROXY_LOST. Drain the sources before the last two. */
MUST_CHECK int exporter_add(struct exporter *exporter, const struct message *call,
                            struct diag *diag);
MUST_CHECK int exporter_remove(struct exporter *exporter, const struct message *call,
                               struct sandbox_summary *summary, struct diag *diag);

/* For MESSAGE_EXPORTER_LIMIT and MESSAGE_EXPORTER_WAIVER. */
MUST_CHECK int exporter_note_limit(struct exporter *exporter, const struct message *call,
                                   struct diag *diag);
void exporter_lose_proxy(struct exporter *exporter);

/* What names a sandbox that is not here is ignored: it has been removed. */
void exporter_take_record(struct exporter *exporter, const struct record *record);
void exporter_take_event(struct exporter *exporter, const struct audit_event *event);

/* Counts an item that could not be read. If `sandbox` is 0 it may have been anyone's. */
void exporter_take_malformed(struct exporter *exporter, uint32_t sandbox);

/* Call each second: follows the wall clock, reads the kernel's counters and writes the gaps. */
void exporter_tick(struct exporter *exporter);

/* Call when there is nothing else to do. */
void exporter_flush(struct exporter *exporter);
