#include "exporters/assurer.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "exporters/events.h"
#include "userspace/base/clock.h"
#include "userspace/ipc/tally.h"

int assurer_open(struct assurer *assurer, int map, struct diag *diag)
{
    struct assurance *row = mmap(NULL, sizeof(*row), PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
    if (row == MAP_FAILED)
        return diag_errno(diag, "cannot map the assurance");

    assurer_close(assurer);
    assurer->row = row;
    return 0;
}

void assurer_close(struct assurer *assurer)
{
    if (!assurer->row)
        return;

    if (assurer->row->until > clock_now())
        assurer->row->until = clock_now();
    munmap(MOVE(assurer->row), sizeof(struct assurance));
}

static void write_note(struct trail *node, enum note_kind kind, const struct assurance *row,
                       uint64_t now)
{
    AUTO_BUFFER struct buffer details = BUFFER(DIAG_SIZE);
    enum record_trouble trouble = assurance_judge(row, UINT64_MAX);
    struct message call = {.number = kind};
    struct diag unused;

    buffer_format(&details, "{\"cause\":\"%s\",\"since\":%" PRIu64, record_trouble_word(trouble),
                  (uint64_t)((node->outlet->boot_time + row->since) / NANOSECONDS_PER_MILLISECOND));
    if (kind == NOTE_EGRESS_RESUMED)
        buffer_format(&details, ",\"refused_ms\":%" PRIu64,
                      (uint64_t)((now - row->since) / NANOSECONDS_PER_MILLISECOND));
    else
        call.parts[EXPORTER_NOTE_PROBLEM] = slice_of(record_trouble_phrase(trouble));
    buffer_append_byte(&details, '}');

    call.parts[EXPORTER_NOTE_DETAILS] = buffer_slice(&details);
    if (note_event_write(node, &call, &unused) < 0)
        trail_count_loss(node, GAP_WRITE_FAILED, 1);
}

static void begin_spell(struct assurer *assurer, enum record_trouble trouble, uint64_t since,
                        struct trail *node)
{
    assurer->row->trouble = trouble;
    assurer->row->since = since;
    write_note(node, NOTE_EGRESS_REFUSED, assurer->row, since);
}

void assurer_renew(struct assurer *assurer, enum record_trouble trouble, struct trail *node)
{
    struct assurance *row = assurer->row;
    uint64_t now = clock_now();

    tally->record.is_refusing = assurer->refuses && trouble != TROUBLE_NONE;
    if (!row)
        return;

    /* It lapsed while this exporter was stuck, or before this one took over. */
    if (assurer->refuses && row->since == 0 && row->until > 0 && row->until <= now)
        begin_spell(assurer, TROUBLE_EXPORTER_DOWN, row->until, node);

    if (tally->record.is_refusing && row->since == 0)
        begin_spell(assurer, trouble, now, node);
    if (!tally->record.is_refusing && row->since != 0) {
        write_note(node, NOTE_EGRESS_RESUMED, row, now);
        row->since = 0;
    }

    row->trouble = trouble;
    row->until = trouble == TROUBLE_NONE ? now + ASSURANCE_SECONDS * NANOSECONDS_PER_SECOND : 0;
}
