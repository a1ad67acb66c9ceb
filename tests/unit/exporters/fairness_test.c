#include <stdio.h>

#include "tests/unit/exporters/cabinet.h"
#include "userspace/base/clock.h"

CABINET_SUITE(export_fairness);

#define RATE 10
#define FLOOD 200

static void repeat(struct audit_event event, uint64_t time, size_t count)
{
    event.facts.time = time;
    while (count-- > 0)
        desk_send(event);
}

Test(export_fairness, a_flood_loses_its_own_events_counted_and_leaves_room_for_graver_ones)
{
    struct file_record file = {desk_header(RECORD_FILE, desk_actor(9, 1)), FILE_DELETE};
    struct audit_event write = desk_request("POST", "/", REASON_ALLOWED);
    uint64_t now = file.header.time;

    cabinet_resume();
    cr_assert_eq(desk_add(8, SLICE("uid-8"), SLICE("")), 0);
    desk.exporter->outlet.event_rate = RATE;
    for (int i = 0; i < FLOOD; i++)
        desk_record(SLICE_OF_OBJECT(file), NULL, 0);
    repeat(desk_event(EVENT_DNS, "api.test", REASON_ALLOWED), now, FLOOD);
    repeat(desk_event(EVENT_CONNECT, "bad.test", REASON_HOST_NOT_ALLOWED), now, FLOOD);
    repeat(desk_event(EVENT_FOREIGN_CREDENTIAL, "api.test", REASON_ALLOWED), now, FLOOD);
    repeat(desk_event(EVENT_CONNECT, "worse.test", REASON_HOST_NOT_ALLOWED), now, 1);
    write.facts.exchange = 1;
    repeat(write, now, 1);
    cabinet_send_requests(8, RATE);
    cr_assert_eq(desk_remove(), 0);

    cr_assert_eq(json_array_size(desk_events("file.delete")), ALLOWANCE_BURST_SECONDS * RATE);
    cr_assert_eq(json_array_size(desk_events("dns.query")), RATE);
    cr_assert_eq(json_array_size(desk_events("network.connect")), RATE + 2);
    cr_assert_eq(json_array_size(desk_events("finding.foreign_credential")), RATE);
    cr_assert_eq(json_array_size(desk_events("http.request")), RATE + 1);

    json_t *gap = desk_only("finding.gap");
    assert_value(gap, "unmapped.cause", "quota");
    cr_assert_eq(cabinet_number(gap, "unmapped.lost"), 4 * FLOOD - 5 * RATE - 1);
    cr_assert_eq(desk.summary.file_writes, FLOOD);
}

Test(export_fairness, a_sandbox_within_its_rate_loses_nothing_however_late_it_is_read)
{
    struct allowance allowance = {0};

    for (uint64_t i = 0; i < FLOOD; i++)
        cr_assert(allowance_take(&allowance, RATE, RANK_FILE, i * NANOSECONDS_PER_SECOND / RATE));
}

Test(export_fairness, past_the_total_bound_the_sandbox_with_the_largest_tables_forgets)
{
    struct exec_record exec = {desk_header(RECORD_EXEC, desk_actor(100, 1)), desk_actor(1, 0)};

    cabinet_resume();
    cr_assert_eq(desk_add(8, SLICE("uid-8"), SLICE("")), 0);
    desk.exporter->tables.limit = 16 * 1024;
    exec.header.sandbox = 8;
    desk_record(SLICE_OF_OBJECT(exec), NULL, 0);
    for (uint32_t pid = 1000; pid < 3000; pid++) {
        desk_fork(desk_actor(pid, 0), desk_actor(1, 0));
        cr_assert_leq(desk.exporter->tables.size, desk.exporter->tables.limit);
    }

    cabinet_send_requests(8, 1);
    assert_value(desk_only("http.request"), "actor.process.parent_process.pid", "1");
    cr_assert_eq(desk_remove(), 0);
    cr_assert_lt(desk.exporter->tables.size, 1024);
}

static void deny_ports(uint32_t sandbox, uint16_t count)
{
    struct denial_record denial = {desk_header(RECORD_DENIAL, desk_actor(100, 1)),
                                   .protocol = IPPROTO_TCP, .reason = REASON_PORT_NOT_ALLOWED};

    denial.header.sandbox = sandbox;
    for (denial.port = 1; denial.port <= count; denial.port++)
        desk_record(SLICE_OF_OBJECT(denial), NULL, 0);
}

Test(export_fairness, the_agent_hears_only_of_the_kernels_denials_and_only_so_many)
{
    cabinet_resume();
    cr_assert_eq(desk_add(8, SLICE("uid-8"), SLICE("")), 0);
    desk_send(desk_request("GET", "/", REASON_NO_RULE_MATCHED));
    cr_assert_eq(desk_notice_count(), 0);

    deny_ports(DESK_SANDBOX, 2 * NOTICES_MAX_RELAYED);
    deny_ports(8, 2);
    cr_assert_eq(desk_notice_count(), NOTICES_MAX_RELAYED);

    event_queue_clear(&desk.exporter->outlet.notices);
    exporter_tick(desk.exporter);
    deny_ports(8, 2);
    cr_assert_eq(desk_notice_count(), 1);
}

Test(export_fairness, a_tick_goes_in_steps_and_reaches_every_sandbox)
{
    cabinet_resume();
    for (uint32_t id = 100; id < 100 + EXPORTER_TRAILS_PER_TICK; id++) {
        char uid[32];

        snprintf(uid, sizeof(uid), "uid-%u", id);
        cr_assert_eq(desk_add(id, slice_of(uid), SLICE("")), 0);
    }
    exporter_take_malformed(desk.exporter, 0);

    cr_assert(exporter_tick(desk.exporter));
    cr_assert_not(exporter_tick(desk.exporter));
    cr_assert_eq(json_array_size(desk_events("finding.gap")), 1 + EXPORTER_TRAILS_PER_TICK);
}

Test(export_fairness, a_process_from_before_the_attach_is_named_by_the_kernel)
{
    cabinet_resume();
    desk_fork(desk_actor(200, 0), desk_actor(100, 3));
    desk_exec(desk_actor(200, 1), desk_actor(100, 3), "ls/bin/", "/bin/ls", SLICE("ls\0"));
    desk_exit(desk_actor(100, 3), 0);

    assert_value(desk_only("process.exec"), "message", "comm ran ls");
    assert_value(desk_only("process.exec"), "process.parent_process.file", "absent");
    assert_value(desk_only("process.exit"), "message", "comm exited with status 0");
}

Test(export_fairness, large_events_use_the_quota_by_their_size_and_the_rest_are_counted)
{
    char path[2 * ALLOWANCE_EVENT_SIZE] = "";

    memset(path, '/', sizeof(path) - 1);
    cabinet_resume();
    desk.exporter->outlet.event_rate = RATE;
    repeat(desk_request("GET", path, REASON_ALLOWED), clock_now(), FLOOD);
    cr_assert_eq(desk_remove(), 0);

    size_t written = json_array_size(desk_events("http.request"));
    cr_assert_leq(written, RATE);
    cr_assert_eq(written + cabinet_number(desk_only("finding.gap"), "unmapped.lost"), FLOOD);
}

Test(export_fairness, a_node_that_refuses_unrecorded_egress_loses_none_to_the_quota)
{
    cabinet_resume();
    desk.exporter->outlet.event_rate = RATE;
    desk.exporter->outlet.keeps_egress = true;
    repeat(desk_request("GET", "/", REASON_ALLOWED), clock_now(), FLOOD);
    repeat(desk_request("PUT", "/", REASON_NO_RULE_MATCHED), clock_now(), FLOOD);
    cr_assert_eq(desk_remove(), 0);

    cr_assert_eq(json_array_size(desk_events("http.request")), FLOOD + 4 * RATE + 1);
}

Test(export_fairness, a_worker_that_speaks_for_a_strangers_sandbox_is_told_of_on_the_nodes_record)
{
    cabinet_resume();
    cr_assert(exporter_vouch(desk.exporter, 0, DESK_SANDBOX));
    cr_assert_not(exporter_vouch(desk.exporter, 1, DESK_SANDBOX));
    exporter_tick(desk.exporter);
    assert_value(cabinet_find_gap("node-1", "forged"), "unmapped.lost", "1");
}
