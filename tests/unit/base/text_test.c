#include <criterion/criterion.h>

#include "userspace/base/table.h"
#include "userspace/base/text.h"

Test(text, escapes_what_could_steer_a_terminal)
{
    AUTO_BUFFER struct buffer out = BUFFER(256);

    text_escape(&out, SLICE("a\x1b[2J\n\0 é \xc2\x9b \xe2\x80\xae \xc0\xaf \xed\xa0\x80"));
    cr_assert_str_eq(buffer_string(&out), "a\\x1b[2J\\x0a\\x00 é \\xc2\\x9b \\xe2\\x80\\xae "
                                          "\\xc0\\xaf \\xed\\xa0\\x80");
}

Test(text, shows_characters_without_width)
{
    AUTO_BUFFER struct buffer out = BUFFER(256);

    text_escape(&out, SLICE("pay\u200bpal\U000e0041\ufeff"));
    cr_assert_str_eq(buffer_string(&out),
                     "pay\\xe2\\x80\\x8bpal\\xf3\\xa0\\x81\\x81\\xef\\xbb\\xbf");
}

Test(buffer, refuses_everything_after_an_append_that_does_not_fit)
{
    AUTO_BUFFER struct buffer out = BUFFER(5);

    buffer_format(&out, "%d", 123);
    buffer_append(&out, SLICE("456"));
    buffer_append_byte(&out, '7');
    cr_assert(out.failed);
    cr_assert_str_eq(buffer_string(&out), "123");

    buffer_truncate(&out, 2);
    buffer_append(&out, SLICE("abc"));
    cr_assert_not(out.failed);
    cr_assert_str_eq(buffer_string(&out), "12abc");
}

Test(slice, reads_only_plain_numbers_within_the_limit)
{
    uint64_t number = 0;

    cr_assert(slice_to_number(SLICE("18446744073709551615"), UINT64_MAX, &number));
    cr_assert_eq(number, UINT64_MAX);
    cr_assert_not(slice_to_number(SLICE("18446744073709551616"), UINT64_MAX, &number));
    cr_assert_not(slice_to_number(SLICE("7"), 5, &number));
    cr_assert_not(slice_to_number(SLICE("+1"), 5, &number));
    cr_assert_not(slice_to_number(SLICE(""), 5, &number));
}

Test(table, hashes_as_the_siphash_paper_does)
{
    const uint64_t key[2] = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
    const char bytes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};

    cr_assert_eq(table_hash_with(key, bytes, sizeof(bytes)), 0xa129ca6149be45e5);
}
