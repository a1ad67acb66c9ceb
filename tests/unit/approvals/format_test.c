#include "tests/unit/approvals/office.h"
#include "userspace/approvals/shelf.h"

__asm__(".pushsection .rodata\n"
        "format_1: .incbin \"tests/unit/approvals/approvals_db_1.sql\"\n"
        ".byte 0\n"
        ".popsection");
extern const char format_1[] __attribute__((visibility("hidden")));

TestSuite(shelf, .init = config_folder_enter, .fini = office_close);

static void execute(const char *sql)
{
    sqlite3 *database = NULL;

    cr_assert_eq(sqlite3_open(SHELF_FILE, &database), SQLITE_OK);
    cr_assert_eq(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(database);
}

/* Its keys and stamps are hashes, so this also holds those to what they were. */
Test(shelf, format_1_answers_the_same_requests_as_when_it_was_written)
{
    execute(format_1);
    office_open("version: 1");
    cr_assert_eq(office_count("all"), 5);

    struct petition_answer approved = office_ask(0, PAY, 1);
    cr_assert_eq(approved.kind, ANSWER_APPROVED);
    cr_assert(slice_equal(approved.pins, SLICE("pins")));
    cr_assert_str_eq(approved.reason, "invoice 7");

    cr_assert_eq(office_ask(0, PAY, 2).kind, ANSWER_DENIED);
    cr_assert_eq(office_ask(0, PAY, 3).kind, ANSWER_PENDING);
    cr_assert(office_ask(0, DROP, 6).is_by_grant);
    cr_assert_eq(office_count("all"), 5);
    cr_assert_eq(office_ask(0, DROP, 7).kind, ANSWER_PENDING);
    cr_assert_str_eq(office_read("tk23myt6pwyqewfg9x9nvkykt8", "details.body"), "a note");
}

Test(shelf, a_later_format_or_a_damaged_row_is_refused_with_the_cause)
{
    struct desk_setup setup = {&office.node, "."};
    struct diag diag;

    execute(format_1);
    office_open("version: 1");
    desk_close(MOVE(office.desk));

    execute("UPDATE approvals SET value = '{}' WHERE rowid = 2");
    cr_assert_eq(desk_open(&setup, &office.desk, &diag), -EINVAL);
    cr_assert(strstr(diag.text, "move that file away"), "%s", diag.text);

    execute("PRAGMA user_version = 2");
    cr_assert_eq(desk_open(&setup, &office.desk, &diag), -ENOTSUP);
    cr_assert(strstr(diag.text, "has format 2"), "%s", diag.text);
}
