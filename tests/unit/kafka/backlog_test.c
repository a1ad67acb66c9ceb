#include <criterion/criterion.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/mman.h>

#include "exporters/kafka/backlog.h"
#include "exporters/kafka/cursor.h"
#include "exporters/segment.h"
#include "userspace/base/file.h"
#include "userspace/base/json.h"

#define RECORDS 4 /* "0" is the node's */
#define MAX_SEGMENTS 256
#define WINDOW 12

/* A spool that is written frame by frame, and a Kafka that checks the order of what it gets. */
static struct {
    char path[sizeof("/tmp/keyweir-backlog-XXXXXX")];
    int folder;
    uint64_t bases[MAX_SEGMENTS];
    size_t first_segment;
    size_t segment_count;
    uint64_t end;
    uint64_t events;
    uint64_t stored[RECORDS][TOPIC_COUNT];
    bool is_forgotten[RECORDS];

    struct backlog backlog;
    struct cursor cursor;
    uint64_t received[RECORDS][TOPIC_COUNT];
    uint64_t repeats;
    uint64_t lost;
    uint64_t lost_of_forgotten;
} rig;

static const char *name_of(size_t segment)
{
    static char name[sizeof("18446744073709551615.segment")];

    snprintf(name, sizeof(name), "%020" PRIu64 ".segment", rig.bases[segment]);
    return name;
}

static void append(struct slice bytes)
{
    AUTO_FD int fd =
        openat(rig.folder, name_of(rig.segment_count - 1), O_WRONLY | O_APPEND | O_CREAT, S_IRWXU);

    cr_assert_eq(fd_write_all(fd, bytes), 0);
    rig.end += bytes.size;
}

static void put(enum frame_kind kind, struct slice head, size_t record, struct slice text)
{
    AUTO_BUFFER struct buffer bytes = BUFFER(FRAME_MAX_TEXT_SIZE);
    char key = (char)('0' + record);

    cr_assert(frame_write(&bytes, &(struct frame){kind, head, {&key, kind != FRAME_COMMIT}, text}));
    append(buffer_slice(&bytes));
}

static void put_state(size_t record)
{
    struct state_head state = {0, rig.stored[record][0], rig.stored[record][1]};

    put(FRAME_STATE, SLICE_OF_OBJECT(state), record, SLICE(""));
}

static void commit(void)
{
    struct commit_head head = {.events = rig.events};
    AUTO_FD int marks = openat(rig.folder, SPOOL_MARKS_NAME, O_WRONLY | O_CREAT, S_IRWXU);

    put(FRAME_COMMIT, SLICE_OF_OBJECT(head), 0, SLICE(""));
    cr_assert_eq(spool_marks_write(marks, &(struct spool_marks){{1, {rig.end, rig.events + 1}}}),
                 0);
}

static void begin_segment(void)
{
    const struct segment_header header = {"KWSPOOL\n", 1};

    cr_assert_lt(rig.segment_count, MAX_SEGMENTS);
    rig.bases[rig.segment_count++] = rig.end;
    append(SLICE_OF_OBJECT(header));
    for (size_t i = 0; i < RECORDS; i++) {
        if (!rig.is_forgotten[i])
            put_state(i);
    }
    commit();
}

static void drop_segments(size_t kept)
{
    while (rig.segment_count - rig.first_segment > kept)
        cr_assert_eq(unlinkat(rig.folder, name_of(rig.first_segment++), 0), 0);
}

static void store(size_t record, size_t log, size_t count)
{
    while (count-- > 0) {
        struct event_head head = {++rig.events, 0, ++rig.stored[record][log], log};
        char text[sizeof("{\"time\":1,\"number\":18446744073709551615}\n")];

        snprintf(text, sizeof(text), "{\"time\":1,\"number\":%" PRIu64 "}\n", head.sequence);
        put(FRAME_EVENT, SLICE_OF_OBJECT(head), record, slice_of(text));
    }
    put_state(record);
    commit();
}

static void open_backlog(void)
{
    cr_assert_eq(backlog_open(&rig.backlog, rig.folder, SLICE("0"), SLICE("node")), 0);

    int err = cursor_load(&rig.cursor, &rig.backlog.progress);
    cr_assert(err == 0 || err == -ENODATA);
    rig.backlog.position = rig.backlog.progress.position;
}

static void start(void)
{
    snprintf(rig.path, sizeof(rig.path), "/tmp/keyweir-backlog-XXXXXX");
    rig.folder = open(mkdtemp(rig.path), O_RDONLY);
    rig.cursor = (struct cursor){{memfd_create("first", 0), memfd_create("second", 0)}};
    begin_segment();
    open_backlog();
}

static void stop(void)
{
    backlog_close(&rig.backlog);
    drop_segments(0);
    unlinkat(rig.folder, SPOOL_MARKS_NAME, 0);
    rmdir(rig.path);
}

TestSuite(kafka_backlog, .init = start, .fini = stop);

/* False at the end of the spool. */
static bool fill(void)
{
    struct spool_place synced;
    struct parcel *parcel = NULL;
    int err = spool_reader_look(rig.backlog.reader, &synced);

    while (err == 0 && rig.backlog.parcel_count < WINDOW)
        err = backlog_read(&rig.backlog, &parcel);
    cr_assert(err == 0 || err == -EAGAIN);
    return err == 0;
}

static void deliver(struct lane *lane)
{
    uint64_t *received = &rig.received[lane->shipment->uid[0] - '0'][lane->topic];
    json_auto_t *event = json_loadb(lane->parcels->text, lane->parcels->size, 0, NULL);
    json_t *gap = json_object_get(event, "unmapped");
    uint64_t first = gap ? json_get_count(gap, "first_sequence") : json_get_count(event, "number");
    uint64_t count = gap ? json_get_count(gap, "lost") : 1;

    if (first == 0) {
        rig.lost_of_forgotten += count;
    } else {
        if (first > *received + 1)
            cr_assert_fail("%" PRIu64 " comes after %" PRIu64, first, *received);
        rig.repeats += first <= *received;
        rig.lost += gap ? count : 0;
        if (first + count - 1 > *received)
            *received = first + count - 1;
    }
    backlog_settle(&rig.backlog, lane->parcels);
}

/* All but the lanes of this record, which are held as after a producer that was given up. */
static void deliver_all_but(const char *stuck)
{
    for (bool has_more = true; has_more;) {
        struct lane *lane = NULL;
        struct lane *next = NULL;

        has_more = fill();
        DL_FOREACH_SAFE(rig.backlog.lanes, lane, next) {
            bool is_stuck = strcmp(lane->shipment->uid, stuck) == 0;

            has_more |= !is_stuck;
            if (is_stuck)
                backlog_hold(&rig.backlog, lane);
            else
                deliver(lane);
        }
    }
}

static void assert_complete(void)
{
    deliver_all_but("");
    for (size_t i = 0; i < RECORDS; i++)
        cr_assert(rig.is_forgotten[i] ||
                  memcmp(rig.received[i], rig.stored[i], sizeof(*rig.stored)) == 0);
    cr_assert_eq(backlog_review(&rig.backlog), 0);
    cr_assert_eq(rig.backlog.progress.position, rig.end);
    cr_assert_eq(rig.backlog.progress.delivered, rig.events);
    cr_assert(rig.backlog.bytes == 0 && rig.backlog.held_count == 0);
}

static void save(void)
{
    backlog_review(&rig.backlog);
    cr_assert_eq(cursor_save(&rig.cursor, &rig.backlog.progress), 0);
}

static void crash(void)
{
    backlog_close(&rig.backlog);
    open_backlog();
}

Test(kafka_backlog, passes_a_stuck_record_at_the_cost_of_one_parcel_and_repeats_nothing)
{
    store(1, 0, 100);
    store(2, 0, 100);
    deliver_all_but("1");

    cr_assert(rig.received[1][0] == 0 && rig.received[2][0] == 100);
    cr_assert_eq(rig.backlog.parcel_count, 1);
    cr_assert_eq(backlog_review(&rig.backlog), 1);

    save();
    crash();
    assert_complete();
    cr_assert(rig.repeats == 0 && rig.lost == 0);
}

Test(kafka_backlog, counts_what_was_dropped_for_each_log_and_the_rest_for_the_node)
{
    store(1, 0, 2);
    assert_complete();
    save();

    store(1, 0, 3);
    store(1, 1, 1);
    store(2, 0, 5);
    rig.is_forgotten[2] = true;
    begin_segment();
    drop_segments(1);
    crash();

    assert_complete();
    cr_assert(rig.lost == 4 && rig.lost_of_forgotten == 5);
}

Test(kafka_backlog, forgets_no_record_for_its_silence_in_what_was_dropped)
{
    struct spool_place synced;
    struct parcel *parcel = NULL;

    store(2, 0, 5);
    store(3, 0, 5);
    assert_complete();
    save();
    crash();

    store(2, 0, 1);
    rig.is_forgotten[3] = true;
    rig.end += UINT32_MAX;
    begin_segment();
    drop_segments(1);

    /* The cursor is saved when only a part of the checkpoint has been read. */
    cr_assert_eq(spool_reader_look(rig.backlog.reader, &synced), 0);
    cr_assert_eq(backlog_read(&rig.backlog, &parcel), 0);
    backlog_review(&rig.backlog);
    progress_tidy(&rig.backlog.progress);

    assert_complete();
    cr_assert_eq(rig.lost, 1);

    progress_tidy(&rig.backlog.progress);
    cr_assert_eq(HASH_COUNT(rig.backlog.progress.shipments), RECORDS - 1);
}

Test(kafka_backlog, puts_one_gap_in_place_of_an_event_that_is_too_large)
{
    store(1, 0, 11);
    fill();

    struct lane *lane = rig.backlog.lanes;
    while (lane->parcels->after.sequence < 10)
        deliver(lane);
    lane->refused_size = lane->parcels->size;
    backlog_hold(&rig.backlog, lane);
    store(2, 0, 11);

    assert_complete();
    cr_assert_eq(rig.lost, 2, "the eleventh is as large as the tenth; another record's are tried");
}

Test(kafka_backlog, keeps_order_and_count_through_any_mix_of_faults)
{
    unsigned short seed[3] = {1, 2, 3};

    for (size_t turn = 0; turn < 5000; turn++) {
        long draw = nrand48(seed) % 100;
        size_t pick = (size_t)nrand48(seed);
        struct lane *lane = rig.backlog.lanes;

        for (size_t i = pick % RECORDS; i > 0 && lane && lane->next; i--)
            lane = lane->next;

        if (draw < 15)
            store(pick % RECORDS, pick / RECORDS % TOPIC_COUNT, 1 + pick % 3);
        else if (draw < 17)
            begin_segment();
        else if (draw < 18)
            drop_segments(1 + pick % 2);
        else if (draw < 21)
            save();
        else if (draw < 22)
            crash();
        else if (draw < 45)
            fill();
        else if (draw < 55 && lane)
            backlog_hold(&rig.backlog, lane);
        else if (lane)
            deliver(lane);
    }

    assert_complete();
    cr_assert(rig.lost > 0 && rig.repeats > 0 && rig.lost_of_forgotten == 0);
}
