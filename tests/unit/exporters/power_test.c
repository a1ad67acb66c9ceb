/* What the next exporter says when the last one's events did not all reach the disk. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

#include "tests/unit/exporters/cabinet.h"

CABINET_SUITE(export_power);

static struct spool_marks read_marks(void)
{
    AUTO_FD int folder = open(cabinet.folder, O_RDONLY | O_CLOEXEC);
    AUTO_FD int file = segment_open_file(folder, SPOOL_MARKS_NAME, O_RDONLY);
    struct spool_marks marks;

    cr_assert_eq(spool_marks_read(file, &marks), 0);
    return marks;
}

static void reboot(void)
{
    cabinet.boot = "second";
    cabinet.agent++;
}

static void stop_in_good_order(void)
{
    cr_assert_eq(cabinet_note(0, NOTE_AGENT_STOP, "", ""), 0);
    cabinet_close();
}

static void sync_three_and_deliver_two_more(void)
{
    cabinet_resume();
    cabinet_send_requests(DESK_SANDBOX, 3);
    cabinet_settle();
    cabinet_send_requests(DESK_SANDBOX, 2);
    desk_flush();
}

static void open_only(void)
{
    cr_assert_eq(cabinet_open(), 0);
    desk_flush();
}

Test(export_power, numbers_that_are_used_again_follow_a_gap_that_says_from_where)
{
    cabinet_crash_after(sync_three_and_deliver_two_more);
    struct spool_marks marks = read_marks();
    cr_assert_eq(truncate(cabinet_newest_segment(), (off_t)marks.synced.at.position), 0);

    /* The first exporter after it dies before it has heard of the sandbox. */
    reboot();
    cabinet_crash_after(open_only);
    cabinet_resume();

    json_t *gap = cabinet_find_gap("uid-7", "machine_down");
    assert_value(gap, "metadata.sequence", "4");
    assert_value(gap, "unmapped.reused_from", "{\"audit\":4,\"lifecycle\":2}");
    cr_assert_not_null(cabinet_find_gap("node-1", "machine_down"));
    cr_assert_eq(read_marks().synced.spool, marks.synced.spool);

    exporter_tick(desk.exporter);
    cr_assert_eq(read_marks().flags, 0);
}

static void sync_twice_and_lose_the_later_marks(void)
{
    cabinet_resume();
    cabinet_settle();
    struct spool_marks earlier = read_marks();

    cabinet_send_requests(DESK_SANDBOX, 3);
    cabinet_settle();
    cr_assert_eq(spool_marks_write(desk.exporter->archive->upkeep.marks_fd, &earlier), 0);
}

/* To a shipper that had got further than the marks, it would be a spool put back from a copy. */
Test(export_power, marks_that_missed_the_disk_are_brought_up_to_date_before_anyone_reads_them)
{
    cabinet_crash_after(sync_twice_and_lose_the_later_marks);
    struct spool_marks stale = read_marks();

    reboot();
    cr_assert_eq(cabinet_open(), 0);
    cr_assert_lt(stale.synced.at.position, spool_end(cabinet_spool()));
    cr_assert_eq(read_marks().synced.at.position, spool_end(cabinet_spool()));
    cr_assert_eq(read_marks().synced.spool, stale.synced.spool);
}

Test(export_power, an_audit_file_that_lost_its_end_gets_it_again)
{
    cabinet_crash_after(sync_three_and_deliver_two_more);
    cr_assert_eq(ftruncate(desk.file, lseek(desk.file, 0, SEEK_END) - 100), 0);

    reboot();
    cabinet_resume();
    cabinet_check_sequences(desk_events(NULL));
    cr_assert_eq(json_array_size(desk_events("http.request")), 5);
}

Test(export_power, a_stop_in_good_order_leaves_the_node_no_gap_after_a_reboot)
{
    cabinet_resume();
    stop_in_good_order();
    reboot();
    cabinet_resume();
    assert_value(desk_only("finding.gap"), "metadata.correlation_uid", "uid-7");
}

Test(export_power, an_agent_that_was_killed_leaves_a_gap_on_the_nodes_record)
{
    cabinet_resume();
    cabinet_close();
    reboot();
    cabinet_resume();
    cr_assert_not_null(cabinet_find_gap("node-1", "agent_down"));
    cr_assert_null(cabinet_find_gap("node-1", "machine_down"));
}

Test(export_power, a_spool_that_lost_synced_events_says_so_and_is_another_to_its_readers)
{
    cabinet_crash_after(sync_three_and_deliver_two_more);
    struct spool_marks marks = read_marks();
    cr_assert_eq(truncate(cabinet_newest_segment(), (off_t)marks.synced.at.position / 2), 0);

    cabinet_resume();
    assert_value(cabinet_find_gap("uid-7", "spool_lost"), "unmapped.reused_from.audit", "1");
    cr_assert_neq(read_marks().synced.spool, marks.synced.spool);
}

Test(export_power, a_deleted_spool_is_a_gap_on_every_record_from_before)
{
    cabinet_resume();
    stop_in_good_order();
    cabinet_remove_files("*");

    cabinet.had_spool = true;
    cr_assert_eq(cabinet_open(), 0);
    cr_assert_eq(cabinet_reopen(desk.file), 0);
    cr_assert_eq(desk_add(DESK_SANDBOX, SLICE("uid-7"), SLICE("")), 0);
    archive_become_ready(desk.exporter->archive);
    cr_assert_eq(desk_add(8, SLICE("uid-8"), SLICE("")), 0);

    assert_value(cabinet_find_gap("uid-7", "spool_lost"), "unmapped.reused_from",
                 "{\"audit\":1,\"lifecycle\":1}");
    cr_assert_not_null(cabinet_find_gap("node-1", "spool_lost"));
    cr_assert_null(cabinet_find_gap("uid-8", "spool_lost"));
}

Test(export_power, files_that_are_deleted_under_the_exporter_are_made_again)
{
    cabinet_resume();
    cabinet_send_requests(DESK_SANDBOX, 3);
    cabinet_settle();
    cabinet_remove_files("*");
    exporter_tick(desk.exporter);
    desk_flush();
    stop_in_good_order();

    cabinet.agent++;
    cabinet_resume();
    cabinet_check_sequences(desk_events(NULL));
    cr_assert_null(cabinet_find_gap("uid-7", "spool_lost"));
}

Test(export_power, what_a_full_disk_refused_until_the_stop_is_counted_at_the_next_start)
{
    const size_t flood = 4000;

    cabinet_resume();
    cabinet_settle();
    signal(SIGXFSZ, SIG_IGN);
    cr_assert_eq(
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){spool_end(cabinet_spool()), RLIM_INFINITY}), 0);
    cabinet_send_requests(DESK_SANDBOX, flood);
    stop_in_good_order();
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}), 0);

    /* The agent.stop is among them, and a gap or two that waited. */
    cabinet.agent++;
    cabinet_resume();
    uint64_t lost = cabinet_number(cabinet_find_gap("node-1", "write_failed"), "unmapped.lost");
    cr_assert_geq(lost, flood + 1);
    cr_assert_leq(lost, flood + 4);
    cr_assert_not_null(cabinet_find_gap("uid-7", "agent_down"));

    exporter_tick(desk.exporter);
    cr_assert_eq(read_marks().unstored, 0);
}
