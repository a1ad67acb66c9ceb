/* When the exporter signs, and that its chains outlast it. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "exporters/events.h"
#include "tests/unit/verify/inquest.h"
#include "userspace/base/file.h"

INQUEST_SUITE(signing);

static void start_agent(void)
{
    cabinet_resume();
    cr_assert_eq(cabinet_note(0, NOTE_AGENT_START, "", ""), 0);
}

static uint64_t count_unsigned(void)
{
    inquest_load();
    inquest.options.allow_open = true;
    assert_verdict("none");
    return inquest.verifier->totals.unsigned_events;
}

static void tick(int count)
{
    while (count-- > 0)
        exporter_tick(desk.exporter);
}

Test(signing, an_event_waits_a_bounded_time_and_an_idle_sandbox_writes_nothing)
{
    start_agent();
    cabinet_send_requests(DESK_SANDBOX, 1);
    tick(CHECKPOINT_TICKS - 1);
    cabinet_send_requests(DESK_SANDBOX, 1);
    cr_assert_eq(count_unsigned(), 2);

    tick(1);
    cr_assert_eq(count_unsigned(), 0);

    size_t count = inquest.count;
    tick(10 * CHECKPOINT_TICKS);
    inquest_load();
    cr_assert_eq(inquest.count, count);
}

static void send_half_a_period(void)
{
    start_agent();
    cabinet_send_requests(DESK_SANDBOX, CHAIN_SIGNING_PERIOD / 2 + 10);
    desk_flush();
}

Test(signing, the_chain_and_its_count_of_unsigned_events_outlast_a_crash)
{
    cabinet_crash_after(send_half_a_period);
    send_half_a_period();
    cr_assert_lt(count_unsigned(), 30);

    /* Without that signature, the tail is longer than any that keyweir leaves. */
    size_t index = inquest_find("uid-7:audit:1000");
    inquest_rehash(index, index - 1);
    inquest_remove(index + 1, inquest.count - index - 1);
    assert_verdict("edited %zu uid-7:audit:1000+1", index + 1);

    inquest_finish();
    inquest.options.allow_open = false;
    for (size_t count = inquest.count, i = 0; i < count; i++)
        inquest_insert(inquest.count, inquest.lines[i]);
    assert_verdict("none");
    cr_assert_eq(inquest.verifier->totals.duplicates, inquest.count / 2);
    cr_assert_str_eq(inquest.verifier->gaps[0].cause, "exporter_lost");
}

Test(signing, a_stop_signs_every_tail_and_a_restart_opens_the_nodes_record_again)
{
    start_agent();
    cabinet_send_requests(DESK_SANDBOX, 3);
    cr_assert_eq(cabinet_note(0, NOTE_AGENT_STOP, "", ""), 0);
    cabinet_close();
    cr_assert_eq(count_unsigned(), 0);
    cr_assert_eq(inquest.verifier->totals.open, 1);
    cr_assert_eq(inquest_find("node-1:lifecycle:2"), inquest.count - 1);

    cabinet.agent++;
    start_agent();
    count_unsigned();
    cr_assert_eq(inquest.verifier->totals.open, 2);

    inquest_finish();
    inquest.options.allow_open = false;
    assert_verdict("none");
}

Test(signing, a_record_that_began_without_a_chain_gets_one)
{
    struct slice key = cabinet.key;

    cabinet.key = SLICE("");
    start_agent();
    cabinet_send_requests(DESK_SANDBOX, 3);
    cabinet_close();

    cabinet.key = key;
    cabinet.agent++;
    start_agent();
    inquest_finish();
    assert_verdict("unchained 1 uid-7:lifecycle:1+1");

    inquest.options.allow_unchained = true;
    assert_verdict("none");
    cr_assert_eq(inquest.verifier->totals.unchained_events, 5);
}

static void send_and_stop_short(void)
{
    start_agent();
    cabinet_send_requests(DESK_SANDBOX, 3);
    desk_flush();
}

Test(signing, the_chain_goes_on_from_its_last_event_if_the_stored_state_is_damaged)
{
    AUTO_BUFFER struct buffer bytes = BUFFER(1024 * 1024);
    struct frame frame;
    off_t last_state = 0;

    cabinet_crash_after(send_and_stop_short);
    AUTO_FD int segment = open(cabinet_newest_segment(), O_RDWR | O_CLOEXEC);
    cr_assert_eq(fd_read_all(segment, &bytes), 0);
    for (struct slice rest = buffer_slice(&bytes); frame_take_intact(&rest, &frame);) {
        if (frame.kind == FRAME_STATE && slice_equal(frame.key, SLICE("uid-7")))
            last_state = frame.head.data - bytes.data;
    }
    cr_assert_eq(pwrite(segment, "\xff", 1, last_state), 1);

    start_agent();
    inquest_finish();
    assert_verdict("none");
    cr_assert_str_eq(inquest.verifier->gaps[0].cause, "spool_lost");
}

Test(signing, a_full_disk_that_keeps_a_lifecycle_event_keeps_its_checkpoint)
{
    const struct sandbox_ending ending = {.cause = ENDING_NOT_STARTED};
    const struct message remove = {.sandbox = DESK_SANDBOX + 1, .parts = {SLICE_OF_OBJECT(ending)}};

    start_agent();
    cabinet_settle();
    signal(SIGXFSZ, SIG_IGN);
    cr_assert_eq(
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){spool_end(cabinet_spool()), RLIM_INFINITY}), 0);
    cabinet_send_requests(DESK_SANDBOX, 4000);

    cr_assert_eq(desk_remove(), -EFBIG);
    cr_assert_eq(desk_add(remove.sandbox, SLICE("uid-8"), SLICE("")), 0);
    cr_assert_eq(exporter_remove(desk.exporter, &remove, &desk.summary, &desk.diag), -EFBIG);
    cr_assert_eq(cabinet_note(0, NOTE_AGENT_STOP, "", ""), 0);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}), 0);
    cabinet_close();

    inquest_load();
    assert_verdict("none");
    inquest_remove_all("\"correlation_uid\":\"uid-8\"");
    assert_verdict("missing %zu uid-8::0+0", inquest_find("node-1:audit:2") + 1);
}
