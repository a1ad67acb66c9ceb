/* Loss that an exporter could not write down, and that the next one tells of. */
#include "exporters/archive.h"

void archive_warn_of_reuse(const struct archive *archive, struct trail *trail)
{
    uint64_t owed = archive->is_ready ? 0 : archive->upkeep.marks.flags;

    if (owed & MARK_OWES_MACHINE_DOWN)
        trail_count_loss(trail, GAP_MACHINE_DOWN, 0);
    if (owed & MARK_OWES_SPOOL_LOST)
        trail_count_loss(trail, GAP_SPOOL_LOST, 0);

    for (enum log_kind log = 0; log < LOG_KIND_COUNT; log++)
        trail->resumed_after[log] = trail->sequences[log];
}

void archive_inherit(struct archive *archive)
{
    const struct upkeep *upkeep = &archive->upkeep;
    struct trail *node = archive->node;
    bool knows_end = upkeep->found.synced.spool != 0;
    bool is_told = node->gaps[GAP_EXPORTER_LOST].is_unbounded || upkeep->marks.flags & MARKS_OWED;

    archive_warn_of_reuse(archive, node);
    if (archive->ledger->spool.was_damaged)
        trail_count_loss(node, GAP_MALFORMED, 0);
    if (upkeep->found.unstored > 0)
        trail_count_loss(node, GAP_WRITE_FAILED, upkeep->found.unstored);

    /* An agent that did not record its stop may have left other things unsaid. */
    if (knows_end && !is_told && !(upkeep->found.flags & MARK_STOPPED))
        trail_count_loss(node, GAP_AGENT_DOWN, 0);
}

/* Those that wait in memory, and those that were refused and that no gap there counts yet. */
static uint64_t count_unstored(const struct archive *archive)
{
    const struct ledger *ledger = archive->ledger;
    uint64_t count = ledger->events - ledger->spool.committed.events;

    for (const struct ledger_entry *entry = ledger->entries; entry; entry = entry->hh.next) {
        if (entry->trail)
            count = trail_add_counts(count, entry->trail->gaps[GAP_WRITE_FAILED].count);
    }
    return count;
}

void archive_bequeath(struct archive *archive)
{
    struct upkeep *upkeep = &archive->upkeep;
    struct spool_marks marks = upkeep->marks;

    /* The gaps that tell of what it inherited are the first that it takes. */
    if (archive->ledger->spool.committed.events > archive->inherited_events)
        upkeep->found.unstored = 0;

    marks.unstored = upkeep->found.unstored;
    if (archive->ledger->error < 0)
        marks.unstored = trail_add_counts(marks.unstored, count_unstored(archive));
    else if (archive->is_ready && !archive->owes_endings)
        marks.flags &= ~(uint64_t)MARKS_OWED;

    if (marks.unstored != upkeep->marks.unstored || marks.flags != upkeep->marks.flags) {
        upkeep->marks = marks;
        upkeep_write_marks(upkeep);
    }
}
