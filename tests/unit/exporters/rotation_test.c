/* The exporter's half of a rotation. */
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "tests/unit/exporters/cabinet.h"
#include "userspace/base/file.h"

#define MAX_SIZE 16384
#define FLOOD 60

static int bell;
static struct buffer kept;

static void start(void)
{
    cabinet_start();
    bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    kept = BUFFER(SEGMENT_MAX_SIZE);
}

static void stop(void)
{
    buffer_free(&kept);
    cabinet_stop();
}

TestSuite(export_rotation, .init = start, .fini = stop);

static void reopen(void)
{
    AUTO_MESSAGE struct message call = {
        .number = MAX_SIZE, .fd_count = 2, .fds = {dup(desk.file), dup(bell)}};

    cr_assert_eq(archive_reopen(desk.exporter->archive, &call, &desk.diag), 0);
}

static void resume(void)
{
    cr_assert_eq(cabinet_open(), 0);
    reopen();
    cr_assert_eq(desk_add(DESK_SANDBOX, SLICE("uid-7"), SLICE("")), 0);
    archive_become_ready(desk.exporter->archive);
}

static bool is_due(void)
{
    cabinet_settle();
    desk_flush();
    return eventfd_read(bell, &(eventfd_t){0}) == 0 &&
           archive_permit_rotation(desk.exporter->archive, &desk.diag) == 0;
}

static void put_file_aside(void)
{
    cr_assert_leq(lseek(desk.file, 0, SEEK_END), MAX_SIZE);
    lseek(desk.file, 0, SEEK_SET);
    cr_assert_eq(fd_read_all(desk.file, &kept), 0);

    close(desk.file);
    desk.file = memfd_create("audit", MFD_CLOEXEC);
    cr_assert_eq(fcntl(desk.file, F_SETFL, O_APPEND), 0);
}

static void rotate_to_the_end(void)
{
    while (is_due()) {
        put_file_aside();
        reopen();
    }
    put_file_aside();

    cabinet_check_sequences(desk_parse(buffer_slice(&kept), NULL));
    cr_assert_eq(json_array_size(desk_parse(buffer_slice(&kept), "http.request")), FLOOD);
}

Test(export_rotation, no_file_passes_its_size_and_none_is_rotated_early)
{
    resume();
    desk_flush();
    cr_assert_eq(archive_permit_rotation(desk.exporter->archive, &desk.diag), -EAGAIN);

    cabinet_send_requests(DESK_SANDBOX, FLOOD);
    rotate_to_the_end();
}

/* It dies with leave to rotate given, and its bookmark in no commit. */
static void fill_the_file(void)
{
    resume();
    cabinet_send_requests(DESK_SANDBOX, FLOOD / 2);
    exporter_flush(desk.exporter);
    upkeep_collect(&desk.exporter->archive->upkeep, true);
    cr_assert_eq(archive_permit_rotation(desk.exporter->archive, &desk.diag), 0);
}

Test(export_rotation, a_crash_before_or_after_the_rename_loses_and_repeats_nothing)
{
    cabinet_crash_after(fill_the_file);
    put_file_aside();
    cabinet_crash_after(fill_the_file);
    resume();
    rotate_to_the_end();
}

Test(export_rotation, at_the_agents_stop_a_full_file_takes_the_rest)
{
    resume();
    cabinet_send_requests(DESK_SANDBOX, FLOOD);
    cr_assert_eq(cabinet_note(0, NOTE_AGENT_STOP, "", ""), 0);
    cabinet_close();

    cr_assert_eq(cabinet_open(), 0);
    desk_only("agent.stop");
}
