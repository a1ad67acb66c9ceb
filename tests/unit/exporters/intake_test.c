/* The intake on a real ring. */
#include "exporters/intake.h"

#include <sys/socket.h>

#include "tests/unit/exporters/desk.h"
#include "tests/unit/exporters/pump.h"

#define RING_SIZE (1024 * 1024)
#define MANY 3000

static struct intake *intake;
static struct pump pump;
static int proxy = -1;

static void start(void)
{
    int ends[2];

    desk_start();
    int err = pump_open(&pump, RING_SIZE);
    if (err == -EPERM && !getenv("CI"))
        cr_skip_test("making a BPF map needs root");
    cr_assert_eq(err, 0);

    cr_assert_eq(message_channel(ends, 16 * RING_SIZE), 0);
    proxy = ends[0];
    intake = intake_new(desk.exporter, dup(pump.ring));
    cr_assert_not_null(intake);
    cr_assert(intake_add_channel(intake, ends[1]));
}

static void stop(void)
{
    if (intake)
        intake_free(intake);
    pump_close(&pump);
    fd_close(&proxy);
    desk_stop();
}

TestSuite(export_intake, .init = start, .fini = stop);

static void put_records(struct slice record, int count)
{
    cr_assert_eq(pump_put(&pump, record, count), 0);
}

static void put_deletes(int count)
{
    const struct file_record record = {desk_header(RECORD_FILE, desk_actor(9, 1)), FILE_DELETE};

    put_records(SLICE_OF_OBJECT(record), count);
}

static void put_event(struct audit_event event)
{
    if (audit_event_send(proxy, &event, MSG_DONTWAIT) < 0)
        cr_assert_fail("the channel is full");
}

Test(export_intake, an_event_waits_for_the_exec_of_its_process_behind_a_backlog)
{
    put_deletes(MANY);
    const struct exec_record exec = {desk_header(RECORD_EXEC, desk_actor(100, 1)),
                                     desk_actor(1, 0)};
    put_records(SLICE_OF_OBJECT(exec), 1);
    put_event(desk_request("GET", "/", REASON_ALLOWED));

    intake_drain(intake);
    json_t *event = desk_only("http.request");
    assert_value(event, "actor.process.parent_process.pid", "1");
    cr_assert_eq(strtol(desk_value(event, "metadata.sequence"), NULL, 10), MANY + 2);
}

Test(export_intake, a_refused_packet_waits_for_the_lookup_before_it)
{
    struct audit_event lookup = desk_event(EVENT_DNS, "db.test", REASON_ALLOWED);
    const struct denial_record denial = {desk_header(RECORD_DENIAL, desk_actor(100, 1)),
                                         lookup.facts.destination, 22, IPPROTO_TCP,
                                         REASON_PORT_NOT_ALLOWED};

    lookup.text[EVENT_ANSWERS] = SLICE("A 60 198.51.100.7\n");
    put_records(SLICE_OF_OBJECT(denial), 1);
    put_event(lookup);

    intake_drain(intake);
    assert_value(desk_only("network.connect"), "dst_endpoint.hostname", "db.test");
}

Test(export_intake, a_busy_ring_holds_back_neither_an_event_nor_the_caller)
{
    put_event(desk_request("GET", "/", REASON_ALLOWED));
    put_deletes(MANY);

    cr_assert(intake_step(intake));
    desk_only("http.request");
    cr_assert_lt(json_array_size(desk_events("file.delete")), MANY);
}

Test(export_intake, a_busy_proxy_holds_back_neither_a_record_nor_the_caller)
{
    struct audit_event event = desk_request("GET", "/", REASON_ALLOWED);

    for (int i = 0; i < MANY; i++)
        put_event(event);
    put_deletes(1);

    cr_assert(intake_step(intake));
    desk_only("file.delete");
    cr_assert_lt(json_array_size(desk_events("http.request")), MANY);

    intake_drain(intake);
    cr_assert_eq(desk.exporter->trails->summary.requests, MANY);
}

Test(export_intake, a_worker_cannot_speak_for_another_workers_sandbox)
{
    const uint32_t other_worker = 1;
    struct message call = {.sandbox = 8,
                           .parts[EXPORTER_ADD_UID] = SLICE("uid-8"),
                           .parts[EXPORTER_ADD_WORKER] = SLICE_OF_OBJECT(other_worker)};
    struct audit_event request = desk_request("GET", "/", REASON_ALLOWED);
    int ends[2];

    cr_assert_eq(exporter_add(desk.exporter, &call, &desk.diag), 0);
    cr_assert_eq(message_channel(ends, RING_SIZE), 0);
    cr_assert(intake_add_channel(intake, ends[1]));
    AUTO_FD int other = ends[0];

    /* Neither an event, nor a gap, nor junk that would be counted against it. */
    cr_assert_eq(audit_event_send(other, &request, 0), 0);
    cr_assert_eq(
        audit_event_send(other, &(struct audit_event){DESK_SANDBOX, {.kind = EVENT_GAP}}, 0), 0);
    cr_assert_eq(message_send(other, &(struct message){MESSAGE_REPLY, DESK_SANDBOX}, 0), 0);
    cr_assert_eq(send(other, "junk", 4, 0), 4);
    request.sandbox = 8;
    cr_assert_eq(audit_event_send(other, &request, 0), 0);

    intake_drain(intake);
    cr_assert_eq(desk_remove(), 0);
    cr_assert_eq(desk.summary.events, 2);
    assert_value(desk_only("http.request"), "metadata.correlation_uid", "uid-8");
}

Test(export_intake, what_is_malformed_is_counted_and_the_rest_goes_on)
{
    const struct record_header cut = desk_header(RECORD_EXEC, desk_actor(100, 1));

    put_records(SLICE_OF_OBJECT(cut), 1);
    cr_assert_eq(send(proxy, "junk", 4, 0), 4);
    put_event(desk_event(EVENT_KIND_COUNT, "", REASON_ALLOWED));
    cr_assert_eq(message_send(proxy, &(struct message){MESSAGE_EXPORTER_REMOVE, DESK_SANDBOX}, 0),
                 0);
    put_event(desk_request("GET", "/", REASON_ALLOWED));
    fd_close(&proxy);

    intake_drain(intake);
    cr_assert_eq(desk_remove(), 0);
    desk_only("http.request");
    assert_value(desk_only("finding.gap"), "unmapped.lost", "4");
}
