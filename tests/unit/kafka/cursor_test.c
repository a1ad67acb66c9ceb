#include <criterion/criterion.h>
#include <sys/mman.h>

#include "exporters/kafka/cursor.h"
#include "exporters/ledger.h"
#include "userspace/base/file.h"

/* As version 1 was first written. It must go on being read. */
static const char version_1[] = "\x4b\x57\x4b\x41\x46\x4b\x41\x0a\x01\x00\x00\x00\x2b\x00\x00\x00"
                                "\x22\x4c\xc3\xcf\x97\xb1\xb8\x71\x01\x00\x00\x00\x00\x00\x00\x00"
                                "\x0b\x00\x00\x00\x00\x00\x00\x00\x0d\x00\x00\x00\x00\x00\x00\x00"
                                "\x00\x10\x00\x00\x00\x00\x00\x00\x09\x00\x00\x00\x00\x00\x00\x00"
                                "\x88\x13\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00"
                                "\x70\x17\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00"
                                "\x01\x00\x00\x00\x03\x00\x00\x00\x77\x65\x62";

static struct cursor cursor;
static struct progress progress;

static void start(void)
{
    cursor = (struct cursor){{memfd_create("first", 0), memfd_create("second", 0)}};
}

static void stop(void)
{
    progress_clear(&progress);
}

TestSuite(kafka_cursor, .init = start, .fini = stop);

static int reload(void)
{
    progress_clear(&progress);
    cursor = (struct cursor){{cursor.files[0], cursor.files[1]}};
    return cursor_load(&cursor, &progress);
}

static void save_at(uint64_t position)
{
    progress.position = position;
    progress_find_or_add(&progress, SLICE("web"))->lanes[0].delivered.sequence = position;
    cr_assert_eq(cursor_save(&cursor, &progress), 0);
}

Test(kafka_cursor, reads_version_1)
{
    cr_assert_eq(fd_write_all(cursor.files[1], SLICE_OF_OBJECT(version_1)), 0);
    cr_assert_eq(reload(), 0);

    const struct shipment *web = progress.shipments;
    cr_assert(progress.spool == 11 && progress.target == 13);
    cr_assert(progress.position == 4096 && progress.delivered == 9);
    cr_assert(HASH_COUNT(web) == 1 && web->is_ended);
    cr_assert_str_eq(web->uid, "web");
    cr_assert(web->lanes[0].taken.position == 5000 && web->lanes[0].taken.sequence == 7);
    cr_assert(web->lanes[1].taken.position == 6000 && web->lanes[1].taken.sequence == 2);
}

Test(kafka_cursor, falls_back_from_a_write_that_is_torn_anywhere)
{
    cr_assert_eq(reload(), -ENODATA);
    save_at(1);
    save_at(2);

    for (off_t size = lseek(cursor.files[1], 0, SEEK_END); size-- > 0;) {
        cr_assert(reload() == 0 && progress.position == 2);
        cr_assert_eq(ftruncate(cursor.files[1], size), 0);
        cr_assert(reload() == 0 && progress.position == 1);
        cr_assert_eq(progress.shipments->lanes[0].taken.sequence, 1);
        save_at(2);
    }
}

Test(kafka_cursor, tells_damage_from_another_version)
{
    save_at(1);
    cr_assert_eq(pwrite(cursor.files[0], "x", 1, offsetof(struct cursor_header, position)), 1);
    cr_assert_eq(reload(), -EBADMSG);
    cr_assert_eq(progress.position, 0);

    cr_assert_eq(pwrite(cursor.files[0], "\2", 1, offsetof(struct cursor_header, version)), 1);
    cr_assert_eq(reload(), -EPROTONOSUPPORT);
}

Test(kafka_cursor, forgets_only_records_that_the_spool_has_forgotten)
{
    const uint32_t count = 10 * LEDGER_MAX_ENDED;

    for (uint32_t i = count; i-- > 0;) {
        struct shipment *shipment = progress_find_or_add(&progress, SLICE_OF_OBJECT(i));

        shipment->last_position = i;
        shipment->is_ended = i > 0;
    }
    progress.position = count;
    progress_tidy(&progress);

    unsigned kept = HASH_COUNT(progress.shipments);
    cr_assert_lt(kept, count / 2);
    cr_assert_not_null(progress_find_or_add(&progress, SLICE_OF_OBJECT((uint32_t){0})));
    for (uint32_t i = count - 2 * LEDGER_MAX_ENDED; i < count; i++)
        cr_assert(progress_find_or_add(&progress, SLICE_OF_OBJECT(i))->is_ended);
    cr_assert_eq(HASH_COUNT(progress.shipments), kept);
}
