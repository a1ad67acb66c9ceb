#include <fcntl.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/unit/exporters/cabinet.h"
#include "userspace/base/clock.h"
#include "userspace/base/file.h"

CABINET_SUITE(export_recovery);

#define SMALL_SEGMENTS ((struct spool_limits){32 * 1024, 64 * 1024 * 1024})
#define KILLS 40

static void write_three_and_take_two(void)
{
    cabinet_resume();
    cabinet_send_requests(DESK_SANDBOX, 3);
    desk_flush();
    cabinet_send_requests(DESK_SANDBOX, 2);
}

Test(export_recovery, a_record_goes_on_after_a_gap_that_says_who_was_down)
{
    cabinet_crash_after(write_three_and_take_two);
    cabinet_crash_after(write_three_and_take_two);
    cabinet.agent++;
    cabinet_resume();
    cr_assert_eq(desk_remove(), 0);

    cabinet_check_sequences(desk_events(NULL));
    desk_only("sandbox.attach");
    cr_assert_eq(json_array_size(desk_events("http.request")), 6);
    assert_value(desk_only("sandbox.detach"), "unmapped.summary.requests", "6");
    assert_value(desk_only("sandbox.detach"), "unmapped.summary.events", "10");

    json_t *gaps = desk_events("finding.gap");
    assert_value(gaps, "0.metadata.uid", "node-1:audit:1");
    assert_value(gaps, "1.unmapped",
                 "{\"sandbox\":\"box\",\"cause\":\"exporter_lost\",\"size_unknown\":true}");
    assert_value(gaps, "2.metadata.uid", "node-1:audit:2");
    assert_value(gaps, "3.unmapped.cause", "agent_down");
    assert_value(gaps, "4", "absent");
}

static void count_and_age(void)
{
    cabinet_resume();
    struct trail *trail = desk.exporter->trails;

    trail->attach_time = 0 - 3600 * NANOSECONDS_PER_SECOND;
    trail_update_counters(trail, &(struct sandbox_state){.lost_records = 4, .dropped_packets = 9});
    cabinet_send_requests(DESK_SANDBOX, 1);
    desk_flush();
}

Test(export_recovery, loss_packets_and_the_attach_time_survive_and_none_is_counted_twice)
{
    cabinet_crash_after(count_and_age);
    cabinet_resume();
    trail_update_counters(desk.exporter->trails,
                          &(struct sandbox_state){.lost_records = 5, .dropped_packets = 10});
    assert_value(cabinet_last(desk_events("finding.gap")), "unmapped.lost", "4");
    cabinet_close();

    cabinet.agent++;
    cabinet_resume();
    trail_update_counters(desk.exporter->trails,
                          &(struct sandbox_state){.lost_records = 2, .dropped_packets = 1});
    cr_assert_eq(desk_remove(), 0);

    json_t *detach = desk_only("sandbox.detach");
    assert_value(detach, "unmapped.summary.lost", "7");
    assert_value(detach, "unmapped.dropped_packets", "11");
    cr_assert_float_eq((double)cabinet_number(detach, "duration") / 1000,
                       (double)clock_now() / NANOSECONDS_PER_SECOND + 3600, 60);
}

/* Tells the test that it has begun, and goes on until it is killed. */
static _Noreturn void work_for_ever(int begun)
{
    cabinet_resume();
    close(begun);
    for (size_t round = 0;; round++) {
        cabinet_send_requests(DESK_SANDBOX, round % 7);
        exporter_flush(desk.exporter);
    }
}

Test(export_recovery, killing_it_at_any_instant_leaves_no_hole_repeat_or_torn_line)
{
    cabinet.limits = SMALL_SEGMENTS;
    for (long kills = 0; kills < KILLS; kills++) {
        int ends[2];

        cr_assert_eq(pipe(ends), 0);
        pid_t child = fork();
        if (child == 0)
            work_for_ever(ends[1]);

        close(ends[1]);
        cr_assert_eq(read(ends[0], &(char){0}, 1), 0);
        close(ends[0]);
        nanosleep(&(struct timespec){.tv_nsec = kills * 97000}, NULL);
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }

    cabinet_resume();
    cr_assert_eq(desk_remove(), 0);
    cabinet_check_sequences(desk_events(NULL));
    cr_assert_eq(json_array_size(desk_events("http.request")), desk.summary.requests);
    cr_assert_eq(json_array_size(desk_events("finding.gap")), 2 * KILLS);
}

static void store_two_commits(void)
{
    cabinet_resume();
    cabinet_send_requests(DESK_SANDBOX, 1);
    archive_store(desk.exporter->archive);
}

Test(export_recovery, a_commit_counts_wholly_or_not_at_all_wherever_it_is_torn)
{
    AUTO_BUFFER struct buffer whole = BUFFER(SINK_LINE_MAX_SIZE);

    cabinet_crash_after(store_two_commits);
    AUTO_FREE char *path = strdup(cabinet_newest_segment());
    cr_assert_eq(file_read(path, &whole), 0);

    for (size_t cut = 0; cut <= whole.size; cut += cut < 64 ? 1 : 7) {
        size_t size = whole.size - cut;
        AUTO_FD int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRWXU);

        cr_assert_eq(fd_write_all(file, slice_head(buffer_slice(&whole), size)), 0);
        cr_assert_eq(cabinet_open(), 0);
        struct ledger *ledger = desk.exporter->archive->ledger;
        struct ledger_entry *entry = ledger_find(ledger, SLICE("uid-7"));

        cr_assert_eq(entry && entry->state.requests == 1, cut == 0);
        cr_assert_eq(entry ? entry->stored : 0, desk.exporter->archive->inherited_events);
        cabinet_close();
    }
}

static void write_three_without_the_bookmark(void)
{
    cabinet_resume();
    cabinet_send_requests(DESK_SANDBOX, 3);
    exporter_flush(desk.exporter);
}

Test(export_recovery, what_the_file_has_is_not_written_again_and_a_torn_line_is_mended)
{
    cabinet_crash_after(write_three_without_the_bookmark);
    cr_assert_eq(ftruncate(desk.file, lseek(desk.file, 0, SEEK_END) - 100), 0);

    cabinet_resume();
    cabinet_check_sequences(desk_events(NULL));
    cr_assert_eq(json_array_size(desk_events("http.request")), 3);
}

static void remove_it(void)
{
    cabinet_resume();
    desk_remove();
}

Test(export_recovery, a_removal_whose_reply_was_lost_is_not_written_twice)
{
    cabinet_crash_after(remove_it);
    cabinet_resume();
    exporter_tick(desk.exporter);
    cr_assert_eq(desk_remove(), 0);

    cr_assert_eq(desk.summary.events, 2);
    assert_value(desk_only("finding.gap"), "metadata.correlation_uid", "node-1");
    desk_only("sandbox.detach");
}

Test(export_recovery, a_record_that_nobody_resumes_is_ended_from_what_the_newest_segment_holds)
{
    cabinet.limits = (struct spool_limits){4096, 49152};
    cabinet_resume();
    for (int i = 0; i < 50; i++) {
        cr_assert_eq(cabinet_note(0, NOTE_AGENT_RELOAD, "", ""), 0);
        desk_flush();
    }
    cr_assert_gt(spool_start(&desk.exporter->archive->ledger->spool), 0);
    cabinet_close();

    cabinet.agent++;
    cr_assert_eq(cabinet_open(), 0);
    cr_assert_eq(cabinet_reopen(desk.file), 0);
    cr_assert_eq(desk_add(8, SLICE("never-added"), SLICE("")), 0);
    archive_become_ready(desk.exporter->archive);

    cabinet_check_sequences(desk_events(NULL));
    json_t *detach = desk_only("sandbox.detach");
    assert_value(detach, "unmapped.cause", "vanished");
    assert_value(detach, "actor.user.name", "ann");
    assert_value(detach, "metadata.tags.0.value", "red");
    assert_value(desk_events("finding.gap"), "1.metadata.uid", "never-added:audit:1");
    assert_value(desk_events("finding.gap"), "2.metadata.uid", "uid-7:audit:1");
}

Test(export_recovery, a_spool_of_another_version_is_refused_and_kept)
{
    cabinet_resume();
    cabinet_close();
    AUTO_FD int file = open(cabinet_newest_segment(), O_WRONLY | O_CLOEXEC);
    cr_assert_eq(pwrite(file, &(uint32_t){3}, 4, offsetof(struct segment_header, version)), 4);

    cr_assert_eq(cabinet_open(), -EPROTONOSUPPORT);
    cr_assert_str_eq(desk.diag.text,
                     "the spool has version 3, and this keyweir reads only 1 to 2; "
                     "to start without its events, move spool/ out of the state folder");
    cr_assert_not_null(cabinet_newest_segment());
}

static void limit_files(rlim_t size)
{
    signal(SIGXFSZ, SIG_IGN);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, RLIM_INFINITY}), 0);
}

Test(export_recovery, a_spool_that_cannot_be_written_holds_up_no_call_and_becomes_a_gap)
{
    const size_t flood = 4000;

    cabinet_resume();
    limit_files(spool_end(&desk.exporter->archive->ledger->spool) + 100);
    cabinet_send_requests(DESK_SANDBOX, flood);
    cr_assert_eq(desk_add(8, SLICE("uid-8"), SLICE("")), 0);
    exporter_tick(desk.exporter);
    exporter_tick(desk.exporter);
    cr_assert_eq(desk_notice_count(), 1);
    cr_assert(slice_equal(desk_notice(0)->text[EVENT_DETAIL],
                          SLICE("cannot write the spool: File too large")));

    limit_files(RLIM_INFINITY);
    exporter_tick(desk.exporter);
    cabinet_check_sequences(desk_events(NULL));
    cr_assert_eq(json_array_size(desk_events("sandbox.attach")), 2);
    assert_value(cabinet_last(desk_events("finding.gap")), "unmapped.cause", "write_failed");
    cr_assert_eq(desk_remove(), -EFBIG);
    cr_assert_gt(desk.summary.lost, 0);
    cr_assert_eq(json_array_size(desk_events("http.request")) + desk.summary.lost, flood);
}

Test(export_recovery, on_a_full_disk_it_gives_up_what_the_audit_file_has_and_loses_nothing)
{
    const size_t flood = 3000;
    AUTO_FD int context = fsopen("tmpfs", FSOPEN_CLOEXEC);

    if (context < 0 && errno == EPERM && !getenv("CI"))
        cr_skip_test("making a file system needs root");
    cr_assert_eq(fsconfig(context, FSCONFIG_SET_STRING, "size", "1m", 0), 0);
    cr_assert_eq(fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0), 0);
    AUTO_FD int disk = fsmount(context, FSMOUNT_CLOEXEC, 0);
    rmdir(cabinet.folder);
    snprintf(cabinet.folder, sizeof(cabinet.folder), "%s", fd_path(disk).text);

    cabinet.limits = SMALL_SEGMENTS;
    cabinet_resume();
    cabinet_send_requests(DESK_SANDBOX, flood);
    cr_assert_eq(desk_remove(), 0);
    cr_assert_gt(spool_start(&desk.exporter->archive->ledger->spool), 0);
    cr_assert_eq(json_array_size(desk_events("http.request")), flood);
}

Test(export_recovery, a_damaged_event_is_counted_and_never_delivered)
{
    cabinet.limits = SMALL_SEGMENTS;
    cr_assert_eq(cabinet_open(), 0);
    AUTO_FD int first = open(cabinet_newest_segment(), O_WRONLY | O_CLOEXEC);
    cr_assert_eq(cabinet_reopen(desk.file), 0);
    archive_become_ready(desk.exporter->archive);
    cr_assert_eq(desk_add(DESK_SANDBOX, SLICE("uid-7"), SLICE("")), 0);
    cabinet_send_requests(DESK_SANDBOX, 10);
    archive_store(desk.exporter->archive);

    off_t attach = (off_t)desk.exporter->trails->entry->state.first_position;
    cr_assert_eq(pwrite(first, "\n", 1, attach + 200), 1);
    assert_value(desk_only("finding.gap"), "unmapped.lost", "1");
    cr_assert_eq(json_array_size(desk_events(NULL)), 11);
}

Test(export_recovery, only_so_many_ended_records_are_remembered)
{
    cabinet_resume();
    cr_assert_eq(desk_remove(), 0);
    for (uint64_t i = 0; i <= LEDGER_MAX_ENDED; i++) {
        char uid[32];

        snprintf(uid, sizeof(uid), "later-%d", (int)i);
        cr_assert_eq(desk_add(DESK_SANDBOX, slice_of(uid), SLICE("")), 0);
        cr_assert_eq(desk_remove(), 0);
    }
    cabinet_close();

    cr_assert_eq(cabinet_open(), 0);
    struct ledger *ledger = desk.exporter->archive->ledger;
    cr_assert_eq(HASH_COUNT(ledger->entries), LEDGER_MAX_ENDED + 1);
    cr_assert_null(ledger_find(ledger, SLICE("uid-7")));
    cr_assert_str_eq(ledger_find_sandbox(ledger, SLICE("box"))->uid, "later-1024");
}
