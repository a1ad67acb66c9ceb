#include <criterion/criterion.h>
#include <string.h>

#include "userspace/agent/loan.h"
#include "userspace/base/file.h"

static const struct credential credential = {
    .name = "api",
    .source = SOURCE_FILE,
    .location = "token",
    .placeholder_prefix = "sk-",
    .placeholder_length = 30,
};

static int open_from(struct slice content, struct loan *loan, struct diag *diag)
{
    AUTO_FD int fd = file_in_memory("secret", content);
    return loan_from_file(loan, &credential, fd, diag);
}

Test(loan, reads_a_secret_however_it_was_saved)
{
    const struct slice files[] = {
        SLICE("t0k=="),
        SLICE("t0k==\n"),
        SLICE("t0k==\r\n\r\n"),
        SLICE("\n  t0k== \t\n"),
        SLICE("\xef\xbb\xbft0k==\r\n"),
        SLICE("\xff\xfet\0\x30\0k\0=\0=\0\r\0\n\0"),
        SLICE("\xfe\xff\0t\0\x30\0k\0=\0="),
    };

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        struct loan loan;
        struct diag diag;

        cr_assert_eq(open_from(files[i], &loan, &diag), 0, "file %zu: %s", i, diag.text);
        cr_assert(slice_equal(secret_expose(loan.value), SLICE("t0k==")), "file %zu", i);
        loan_close(&loan);
    }
}

Test(loan, names_what_is_wrong_without_quoting_it)
{
    static const char huge[SECRET_MAX_SIZE + 1];
    const struct {
        struct slice content;
        const char *cause;
    } files[] = {
        {SLICE(" \n"), "is empty"},
        {SLICE("hunter2\nhunter3\n"), "more than one line"},
        {SLICE("hunter2\0"), "control or non-ASCII"},
        {SLICE("hunter2\xe2\x80\x8b"), "control or non-ASCII"},
        {SLICE("\"hunter2\""), "in quotes"},
        {SLICE("API_KEY=hunter2"), "NAME=value"},
        {SLICE("export key=hunter2"), "NAME=value"},
        {SLICE_OF_OBJECT(huge), "longer than 16384 bytes"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        struct loan loan;
        struct diag diag;

        cr_assert_lt(open_from(files[i].content, &loan, &diag), 0, "file %zu", i);
        cr_assert_not_null(strstr(diag.text, files[i].cause), "%s", diag.text);
        cr_assert_null(strstr(diag.text, "hunter"), "%s", diag.text);
    }
}

Test(loan, draws_a_new_placeholder_of_the_asked_shape)
{
    struct loan first;
    struct loan second;
    struct diag diag;

    cr_assert_eq(open_from(SLICE("value"), &first, &diag), 0);
    cr_assert_eq(open_from(SLICE("value"), &second, &diag), 0);
    cr_assert_eq(strlen(first.placeholder), 30);
    cr_assert_eq(strncmp(first.placeholder, "sk-", 3), 0);
    cr_assert_str_neq(first.placeholder, second.placeholder);

    loan_close(&first);
    loan_close(&second);
}
