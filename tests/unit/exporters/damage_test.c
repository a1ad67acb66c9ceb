/* A spool whose bytes have changed, or whose disk refuses it for long. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

#include "tests/unit/exporters/cabinet.h"

CABINET_SUITE(export_damage);

static void spoil(uint64_t offset, size_t size)
{
    AUTO_FD int file = open(cabinet_newest_segment(), O_WRONLY | O_CLOEXEC);

    while (size-- > 0)
        cr_assert_eq(pwrite(file, "\xff", 1, (off_t)offset++), 1);
}

static void restart_and_check(void)
{
    cabinet_resume();
    cabinet_send_requests(DESK_SANDBOX, 1);
    cr_assert_eq(desk_remove(), 0);
    cabinet_check_sequences(desk_events(NULL));
    desk_only("sandbox.attach");
}

static size_t count_gaps(const char *cause)
{
    json_t *gaps = desk_events("finding.gap");
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(gaps); i++)
        count += strcmp(desk_value(json_array_get(gaps, i), "unmapped.cause"), cause) == 0;
    return count;
}

Test(export_damage, commits_that_follow_damage_are_kept_and_it_is_told_once)
{
    cabinet_resume();
    uint64_t position = spool_end(cabinet_spool());
    for (int i = 0; i < 3; i++) {
        cabinet_send_requests(DESK_SANDBOX, 2);
        desk_flush();
    }
    cabinet_close();

    spoil(position, 100);
    restart_and_check();
    cr_assert_eq(desk.summary.requests, 7);
    cabinet_close();
    cabinet_resume();
    cr_assert_eq(count_gaps("malformed"), 1);
}

Test(export_damage, a_damaged_header_and_checkpoint_are_made_up_from_the_segment_before)
{
    cabinet.limits = (struct spool_limits){8192, 1024 * 1024};
    cabinet_resume();
    while (cabinet_spool()->folder.count < 2) {
        cr_assert_eq(cabinet_note(0, NOTE_AGENT_RELOAD, "", ""), 0);
        desk_flush();
    }
    uint64_t size = cabinet_spool()->checkpoint_size;
    cr_assert_eq(cabinet_note(0, NOTE_AGENT_RELOAD, "", ""), 0);
    desk_flush();
    cabinet_close();

    spoil(0, size);
    restart_and_check();
}

Test(export_damage, an_event_whose_state_is_damaged_keeps_its_number)
{
    cabinet_resume();
    cabinet_send_requests(DESK_SANDBOX, 2);
    archive_store(desk.exporter->archive);
    uint64_t position = desk.exporter->trails->entry->state.last_position;
    struct frame frame;
    while (spool_read(cabinet_spool(), &position, &frame) == 0 &&
           !slice_equal(frame.key, SLICE("uid-7")))
        continue;
    while (spool_read(cabinet_spool(), &position, &frame) == 0 &&
           !slice_equal(frame.key, SLICE("uid-7")))
        continue;
    cr_assert_eq(frame.kind, FRAME_STATE);
    uint64_t end = spool_end(cabinet_spool());
    desk_flush();
    cabinet_close();

    cr_assert_eq(truncate(cabinet_newest_segment(), (off_t)end), 0);
    spoil(position - 1, 1);
    restart_and_check();
}

Test(export_damage, a_reader_loses_only_the_event_whose_header_is_damaged)
{
    cabinet_resume();
    cabinet_send_requests(DESK_SANDBOX, 1);
    uint64_t position = desk.exporter->trails->entry->state.last_position;
    cabinet_send_requests(DESK_SANDBOX, 9);
    archive_store(desk.exporter->archive);

    spoil(position, sizeof(struct frame_header));
    assert_value(desk_only("finding.gap"), "unmapped.lost", "1");
    cr_assert_eq(json_array_size(desk_events("http.request")), 9);
}

/* Gives the limit that it had. */
static rlim_t set_limit(int resource, rlim_t value)
{
    struct rlimit limit;

    signal(SIGXFSZ, SIG_IGN);
    cr_assert_eq(getrlimit(resource, &limit), 0);
    cr_assert_eq(setrlimit(resource, &(struct rlimit){value, limit.rlim_max}), 0);
    return limit.rlim_cur;
}

Test(export_damage, the_spool_stays_bounded_while_no_segment_can_be_made)
{
    cabinet.limits = (struct spool_limits){32 * 1024, 256 * 1024};
    cabinet_resume();
    rlim_t files = set_limit(RLIMIT_NOFILE, 0);
    cabinet_send_requests(DESK_SANDBOX, 600);
    exporter_tick(desk.exporter);
    set_limit(RLIMIT_NOFILE, files);

    cr_assert_leq(spool_end(cabinet_spool()) - spool_start(cabinet_spool()),
                  cabinet.limits.total_size);
    cr_assert(slice_equal(desk_notice(0)->text[EVENT_DETAIL],
                          SLICE("cannot write the spool: Too many open files")));

    cabinet_spool()->limits = SPOOL_LIMITS;
    exporter_tick(desk.exporter);
    cabinet_check_sequences(desk_events(NULL));
    cr_assert_eq(json_array_size(desk_events("http.request")), 600);
}

static void remove_with_a_full_backlog(size_t notes)
{
    cabinet_resume();
    rlim_t size = set_limit(RLIMIT_FSIZE, spool_end(cabinet_spool()));
    cabinet_send_requests(DESK_SANDBOX, 4000);
    while (notes-- > 0)
        (void)cabinet_note(0, NOTE_AGENT_RELOAD, "", "");
    int result = desk_remove();
    set_limit(RLIMIT_FSIZE, size);
    cr_assert_eq(result, -EFBIG);

    exporter_tick(desk.exporter);
    json_t *gap = json_array_get(desk_events("finding.gap"), 0);
    assert_value(gap, "metadata.correlation_uid", "uid-7");
    assert_value(gap, "unmapped.cause", "write_failed");
    uint64_t lost = cabinet_number(gap, "unmapped.lost");
    cr_assert_eq(json_array_size(desk_events("http.request")) + lost, 4000);

    json_t *detach = desk_only("sandbox.detach");
    cr_assert_eq(cabinet_number(detach, "unmapped.summary.lost"), lost);
    cr_assert_str_neq(desk_value(detach, "unmapped.cause"), "vanished");
}

Test(export_damage, a_record_that_ends_while_the_spool_is_full_has_its_gap)
{
    remove_with_a_full_backlog(0);
}

Test(export_damage, an_ending_that_had_no_room_is_written_when_there_is)
{
    remove_with_a_full_backlog(5000);
}
