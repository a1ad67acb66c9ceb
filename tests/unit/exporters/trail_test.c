#include <signal.h>
#include <sys/resource.h>
#include <time.h>

#include "exporters/file_sink.h"
#include "tests/unit/exporters/desk.h"
#include "userspace/base/clock.h"

DESK_SUITE(export_trail);

/* More than the backlog holds. */
#define FLOOD 4000

/* Leaves room for a part of one more line. */
static void fill_disk(bool is_full)
{
    struct rlimit limit;

    exporter_flush(desk.exporter);
    signal(SIGXFSZ, SIG_IGN);
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = is_full ? (rlim_t)lseek(desk.file, 0, SEEK_END) + 100 : limit.rlim_max;
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static void send_requests(size_t count)
{
    struct audit_event event = desk_request("GET", "/", REASON_ALLOWED);

    while (count-- > 0)
        desk_send(event);
}

static void send_gap(uint64_t count)
{
    struct audit_event event = desk_event(EVENT_GAP, "", REASON_ALLOWED);

    event.facts.count = count;
    desk_send(event);
}

Test(export_trail, each_sandbox_and_log_has_a_sequence_of_its_own)
{
    struct audit_event other = desk_request("GET", "/", REASON_ALLOWED);

    other.sandbox = 8;
    cr_assert_eq(desk_add(8, SLICE("uid-8"), SLICE("")), 0);
    send_requests(1);
    desk_send(other);
    send_requests(1);
    cr_assert_eq(desk_remove(), 0);
    send_requests(1);

    json_t *events = desk_events(NULL);
    assert_value(events, "0.metadata.uid", "uid-7:lifecycle:1");
    assert_value(events, "0.unmapped.coverage.files", "kernel");
    assert_value(events, "0.metadata.tags.1", "{\"name\":\"note\",\"value\":\"a=b\"}");
    assert_value(events, "3.metadata.uid", "uid-8:audit:1");
    assert_value(events, "4.metadata.uid", "uid-7:audit:2");
    assert_value(events, "5.metadata.uid", "uid-7:lifecycle:2");
    assert_value(events, "5.unmapped.summary.events", "4");
    assert_value(events, "6", "absent");
}

Test(export_trail, an_event_has_the_wall_time_at_which_it_happened)
{
    struct audit_event event = desk_request("GET", "/", REASON_ALLOWED);
    double boot = (double)(clock_nanoseconds(CLOCK_REALTIME) - clock_now());

    event.facts.time = 0;
    desk_send(event);
    double time = json_number_value(json_object_get(desk_only("http.request"), "time"));
    cr_assert_float_eq(time / 1000, boot / NANOSECONDS_PER_SECOND, 10);
}

Test(export_trail, bad_calls_are_refused_and_write_nothing)
{
    static const char long_uid[TRAIL_MAX_TEXT_SIZE + 1];

    cr_assert_eq(desk_add(DESK_SANDBOX, SLICE("again"), SLICE("")), -EEXIST);
    cr_assert_eq(desk_add(8, SLICE(""), SLICE("")), -EINVAL);
    cr_assert_eq(desk_add(8, SLICE_OF_OBJECT(long_uid), SLICE("")), -E2BIG);
    cr_assert_eq(desk_add(8, SLICE("uid-8"), SLICE("[1]")), -EINVAL);
    cr_assert_eq(desk_remove(), 0);
    cr_assert_eq(desk_remove(), -ENOENT);
    cr_assert_eq(json_array_size(desk_events(NULL)), 2);
}

Test(export_trail, loss_is_written_and_told_by_its_cause)
{
    trail_update_counters(desk.exporter->trails, &(struct sandbox_state){.lost_records = 2});
    trail_update_counters(desk.exporter->trails,
                          &(struct sandbox_state){.lost_records = 5, .dropped_packets = 9});
    send_gap(30);
    exporter_take_malformed(desk.exporter, 0);
    exporter_take_malformed(desk.exporter, 8);
    cr_assert_eq(desk_remove(), 0);

    json_t *gaps = desk_events("finding.gap");
    assert_value(gaps, "0.unmapped", "{\"sandbox\":\"box\",\"cause\":\"ring_full\",\"lost\":5}");
    assert_value(gaps, "1.unmapped.lost", "30");
    assert_value(gaps, "2.unmapped.cause", "malformed");
    assert_value(desk_only("sandbox.detach"), "unmapped.dropped_packets", "9");
    cr_assert_eq(desk.summary.lost, 36);
    cr_assert_eq(desk_notice(1)->facts.count, 30);
}

Test(export_trail, the_proxy_cannot_wrap_the_count_of_loss_or_flood_the_agent_with_gaps)
{
    for (int i = 0; i < 2 * NOTICES_MAX_GAPS; i++) {
        send_gap(UINT64_MAX);
        exporter_tick(desk.exporter);
    }

    cr_assert_eq(desk_remove(), 0);
    cr_assert_eq(desk.summary.lost, INT64_MAX);
    cr_assert_eq(desk_notice_count(), NOTICES_MAX_GAPS + 1);
}

Test(export_trail, a_short_write_error_loses_nothing)
{
    fill_disk(true);
    send_requests(3);
    cr_assert_eq(json_array_size(desk_events("http.request")), 0);

    fill_disk(false);
    cr_assert_eq(desk_remove(), 0);
    cr_assert_eq(json_array_size(desk_events("http.request")), 3);
    cr_assert_eq(desk_notice_count(), 1);
}

Test(export_trail, a_long_write_error_becomes_a_gap_with_no_hole_in_the_sequence)
{
    fill_disk(true);
    send_requests(FLOOD);
    exporter_tick(desk.exporter);
    send_requests(FLOOD);
    fill_disk(false);

    cr_assert_eq(desk_remove(), -EFBIG);
    size_t written = json_array_size(desk_events("http.request"));
    json_t *gaps = desk_events("finding.gap");
    json_t *last = json_array_get(gaps, json_array_size(gaps) - 1);
    cr_assert_eq(written + desk.summary.lost, 2 * FLOOD);
    cr_assert_eq(strtoul(desk_value(last, "metadata.sequence"), NULL, 10),
                 written + json_array_size(gaps));
    assert_value(last, "unmapped.cause", "write_failed");

    cr_assert_eq(desk_notice_count(), 1);
    cr_assert(slice_equal(desk_notice(0)->text[EVENT_DETAIL],
                          SLICE("cannot write the audit file: File too large")));
}

Test(export_trail, removal_fails_with_the_cause_while_lines_are_unwritten)
{
    fill_disk(true);
    send_requests(3);

    cr_assert_eq(desk_remove(), -EFBIG);
    cr_assert_str_eq(desk.diag.text, "cannot write 4 events to the audit file: File too large");
    cr_assert_eq(json_array_size(desk_events(NULL)), 1);
}

Test(export_trail, a_line_that_an_earlier_writer_tore_is_ended_first)
{
    char end[sizeof("{\"cut\n{}\n")] = "";

    cr_assert_eq(write(desk.file, "{\"cut", 5), 5);
    struct sink *sink = file_sink_new(dup(desk.file));
    cr_assert_eq(sink->take(sink, &(struct sink_line){.text = SLICE("{}\n")}), 0);
    cr_assert_eq(sink->flush(sink), 0);
    sink->free(sink);

    cr_assert_eq(pread(desk.file, end, sizeof(end) - 1, 0), sizeof(end) - 1);
    cr_assert_str_eq(end, "{\"cut\n{}\n");
}

Test(export_trail, without_a_file_events_are_counted_and_denials_told)
{
    exporter_free(desk.exporter);
    desk.exporter = exporter_new(SLICE("node"), NULL, -1);
    cr_assert_eq(desk_add(DESK_SANDBOX, SLICE("uid-7"), SLICE("")), 0);
    desk_send(desk_request("GET", "/", REASON_NO_RULE_MATCHED));

    cr_assert_eq(desk_remove(), 0);
    cr_assert_eq(desk.summary.events, 3);
    cr_assert_eq(desk_notice_count(), 1);
}

Test(export_trail, skipped_sensors_are_a_gap_of_unknown_size)
{
    const struct sandbox_ending ending = {.cause = ENDING_NOT_STARTED, .sensor_misses = 3};
    const struct message call = {.sandbox = DESK_SANDBOX, .parts = {SLICE_OF_OBJECT(ending)}};

    cr_assert_eq(exporter_remove(desk.exporter, &call, &desk.summary, &desk.diag), 0);

    json_t *gap = desk_only("finding.gap");
    assert_value(gap, "unmapped.cause", "sensor_skipped");
    assert_value(gap, "unmapped.size_unknown", "true");
    assert_value(gap, "unmapped.sensor_misses", "3");
    assert_value(gap, "unmapped.lost", "absent");
    cr_assert_eq(desk_notice_count(), 1);
}
