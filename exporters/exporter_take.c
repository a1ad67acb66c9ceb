/* Hands each item from the kernel or a worker to the record that it belongs to. */
#include "exporters/events.h"
#include "exporters/exporter.h"
#include "exporters/traffic.h"
#include "userspace/base/clock.h"
#include "userspace/ipc/tally.h"

#define PROBE_COMMIT_INTERVAL (10 * NANOSECONDS_PER_SECOND)

/* It makes no event. Now and then it makes a commit, so that an idle node knows that one would
 * work. */
static void take_probe(struct archive *archive, uint64_t time)
{
    static uint64_t next_commit;

    tally->record.probes++;
    if (time >= next_commit) {
        next_commit = time + PROBE_COMMIT_INTERVAL;
        ledger_touch(archive->ledger, archive->node->entry);
    }
}

void exporter_take_record(struct exporter *exporter, const struct record *record)
{
    struct trail *trail = exporter_find(exporter, record->header.sandbox);

    if (record->header.sandbox == CANARY_ID && exporter->archive)
        take_probe(exporter->archive, record->header.time);
    if (!trail)
        return;

    exporter_store_batch(exporter);
    switch ((enum record_kind)record->header.kind) {
    case RECORD_FORK:
        process_table_fork(&trail->processes, &record->header.actor, &record->process.parent);
        break;
    case RECORD_EXEC:
        process_event_write_exec(trail, record);
        break;
    case RECORD_EXIT:
        process_event_write_exit(trail, record);
        break;
    case RECORD_FILE:
        file_event_write(trail, record);
        break;
    case RECORD_FLOW:
        traffic_take_flow(trail, &record->flow);
        break;
    case RECORD_DENIAL:
        traffic_take_denial(trail, &record->denial);
        break;
    }
    table_budget_update(&exporter->tables, trail, exporter->trails);
}

void exporter_take_event(struct exporter *exporter, const struct audit_event *event)
{
    struct trail *trail = exporter_find(exporter, event->sandbox);
    if (!trail)
        return;

    exporter_store_batch(exporter);
    traffic_take_event(trail, event);
    table_budget_update(&exporter->tables, trail, exporter->trails);
}

void exporter_take_malformed(struct exporter *exporter, uint32_t sandbox)
{
    struct trail *named = exporter_find(exporter, sandbox);

    if (named)
        trail_count_loss(named, GAP_MALFORMED, 1);
    for (struct trail *trail = exporter->trails; trail && sandbox == 0; trail = trail->hh.next)
        trail_count_loss(trail, GAP_MALFORMED, 1);
}

bool exporter_vouch(struct exporter *exporter, uint32_t worker, uint32_t sandbox)
{
    const struct trail *trail = exporter_find(exporter, sandbox);
    if (!trail || trail->worker == worker)
        return true;

    if (exporter->archive)
        trail_count_loss(exporter->archive->node, GAP_FORGED, 1);
    return false;
}

void exporter_take_nameless(struct exporter *exporter, uint32_t worker)
{
    for (struct trail *trail = exporter->trails; trail; trail = trail->hh.next) {
        if (trail->worker == worker)
            trail_count_loss(trail, GAP_MALFORMED, 1);
    }
}
