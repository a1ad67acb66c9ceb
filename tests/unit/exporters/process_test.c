#include <signal.h>
#include <sys/wait.h>

#include "tests/unit/exporters/desk.h"

DESK_SUITE(export_process);

/* keyweir's init 1 starts the shell 50, which starts curl as 100. */
static void start_curl(void)
{
    desk_fork(desk_actor(50, 0), desk_actor(1, 0));
    desk_exec(desk_actor(50, 1), desk_actor(1, 0), "dash/bin/", "/bin/sh", SLICE("sh\0"));
    desk_fork(desk_actor(100, 0), desk_actor(50, 1));
    desk_exec(desk_actor(100, 1), desk_actor(50, 1), "curl/bin/", "/bin/curl",
              SLICE("curl\0it's\0\0--token\0hunter2\0"));
}

Test(export_process, exec_carries_argv_and_the_parent)
{
    start_curl();
    json_t *events = desk_events("process.exec");

    assert_value(events, "0.process.name", "sh");
    assert_value(events, "0.process.file.path", "/bin/dash");
    assert_value(events, "0.process.parent_process.name", "comm");
    assert_value(events, "0.process.parent_process.file", "absent");
    assert_value(events, "1.process.pid", "100");
    assert_value(events, "1.process.working_directory", "/work");
    assert_value(events, "1.process.cmd_line", "curl 'it'\\''s' '' --token [REDACTED]");
    assert_value(events, "1.unmapped.argv", "[\"curl\",\"it's\",\"\",\"--token\",\"[REDACTED]\"]");
    assert_value(events, "1.process.parent_process.cmd_line", "sh");
    assert_value(events, "1.actor.process.namespace_pid", "50");
    assert_value(events, "2", "absent");
}

Test(export_process, a_late_event_names_the_program_that_has_been_replaced_and_has_ended)
{
    start_curl();
    desk_exec(desk_actor(100, 2), desk_actor(50, 1), "true/bin/", "/bin/true", SLICE("true\0"));
    desk_exit(desk_actor(100, 2), 0);
    desk_exit(desk_actor(50, 1), 0);
    desk_send(desk_request("GET", "/", REASON_ALLOWED));

    json_t *event = desk_only("http.request");
    assert_value(event, "actor.process.file.path", "/bin/curl");
    assert_value(event, "actor.process.parent_process.file.path", "/bin/dash");
}

Test(export_process, a_fork_has_no_event_and_shares_its_parents_program)
{
    start_curl();
    desk_fork(desk_actor(101, 1), desk_actor(100, 1));
    desk_exit(desk_actor(101, 1), W_EXITCODE(0, SIGKILL));

    json_t *event = desk_only("process.exit");
    assert_value(event, "metadata.sequence", "3");
    assert_value(event, "process.name", "curl");
    assert_value(event, "process.parent_process.pid", "100");
    assert_value(event, "exit_code", "137");
    assert_value(event, "unmapped.signal", "9");
}

Test(export_process, an_unknown_process_falls_back_on_what_the_kernel_said)
{
    struct audit_event event = desk_request("GET", "/", REASON_ALLOWED);

    start_curl();
    event.facts.actor.key.started++;
    memset(event.facts.actor.name, 'x', PROCESS_NAME_SIZE);
    desk_send(event);
    event.facts.actor = (struct actor){0};
    desk_send(event);

    json_t *events = desk_events("http.request");
    assert_value(events, "0.actor.process.name", "xxxxxxxxxxxxxxxx");
    assert_value(events, "0.actor.process.file", "absent");
    assert_value(events, "1.actor", "{\"app_name\":\"box\"}");
}

Test(export_process, a_long_command_line_is_whole_in_its_exec_and_cut_elsewhere)
{
    static char argv[RECORD_ARGV_SIZE];

    memset(argv, '\x01', sizeof(argv));
    desk_exec(desk_actor(100, 1), desk_actor(1, 0), "a/", "/a", SLICE_OF_OBJECT(argv));
    desk_send(desk_request("GET", "/", REASON_ALLOWED));

    cr_assert_eq(strlen(desk_value(desk_only("process.exec"), "process.cmd_line")), sizeof(argv));
    json_t *event = desk_only("http.request");
    cr_assert_eq(strlen(desk_value(event, "actor.process.cmd_line")), PROGRAM_COMMAND_LINE_SIZE);
    assert_value(event, "actor.process.xattributes.cmd_line_cut", "true");
}

static bool knows(struct process_table *table, uint32_t pid)
{
    struct actor actor = desk_actor(pid, 1);

    return process_table_find(table, &actor).self.program != NULL;
}

static void run_many(struct process_table *table, uint32_t count, struct slice path, bool end)
{
    const struct actor parent = desk_actor(1, 1);

    for (uint32_t pid = 1; pid <= count; pid++) {
        const struct actor actor = desk_actor(pid, 1);

        process_table_exec(table, &actor, &parent, &(struct program){.path = path});
        if (end && pid > 1)
            process_table_exit(table, &actor);
        else
            knows(table, 1);
    }
}

Test(export_process, the_table_forgets_the_ended_before_the_running)
{
    struct process_table table = {0};

    run_many(&table, PROCESS_TABLE_MAX_ENDED + 2, SLICE("/a"), true);
    cr_assert(knows(&table, 1));
    cr_assert_not(knows(&table, 2));
    cr_assert(knows(&table, 3));
    process_table_clear(&table);
    cr_assert_eq(table.text_size, 0);
}

Test(export_process, the_table_forgets_the_quietest_past_its_count_or_size)
{
    static const char path[RECORD_PATH_SIZE];
    struct process_table table = {0};

    run_many(&table, PROCESS_TABLE_MAX_COUNT + 1, SLICE("/a"), false);
    cr_assert(knows(&table, 1) && !knows(&table, 2) && knows(&table, 3));
    process_table_clear(&table);

    run_many(&table, PROCESS_TABLE_MAX_TEXT_SIZE / sizeof(path) + 1, SLICE_OF_OBJECT(path), false);
    cr_assert(knows(&table, 1) && !knows(&table, 2) && knows(&table, 3));
    process_table_clear(&table);
}

Test(export_process, arguments_that_look_like_a_scripts_do_not_make_one)
{
    desk_exec(desk_actor(100, 1), desk_actor(1, 0), "curl/bin/", "/bin/curl",
              SLICE("/bin/sh\0/bin/curl\0"));

    assert_value(desk_only("process.exec"), "process.xattributes.script", "absent");
}

Test(export_process, a_run_of_events_shows_each_change_in_their_process)
{
    struct audit_event event = desk_request("GET", "/", REASON_ALLOWED);

    desk_send(event);
    desk_exec(event.facts.actor, desk_actor(1, 0), "curl/bin/", "curl", SLICE("curl\0"));
    desk_send(event);
    desk_send(event);
    event.facts.actor.uid = 0;
    desk_send(event);

    json_t *events = desk_events("http.request");
    assert_value(events, "0.actor.process.cmd_line", "absent");
    assert_value(events, "1.actor.process.cmd_line", "curl");
    assert_value(events, "2.actor.process.cmd_line", "curl");
    assert_value(events, "2.actor.process.user.uid", "1000");
    assert_value(events, "3.actor.process.user.uid", "0");
}
