#include "proxy/hold/veil.h"

#include <criterion/criterion.h>

#define ROOM 1024

static struct veil veil;

static void reset(void)
{
    buffer_free(&veil.text);
    veil = (struct veil){BUFFER(ROOM), SLICE("ghp_placeholder0123456789012345678901234")};
}

TestSuite(veil, .init = reset, .fini = reset);

static const char *lines(struct slice text)
{
    reset();
    veil_add_lines(&veil, text);
    return buffer_string(&veil.text);
}

static const char *value(const char *name, const char *text)
{
    reset();
    veil_add_value(&veil, slice_of(name), slice_of(text));
    return buffer_string(&veil.text);
}

Test(veil, says_how_much_it_hides)
{
    cr_assert_str_eq(lines(SLICE("{\"password\": \"hunter2\", \"to\": \"eve\"}")),
                     "{\"password\": \"[REDACTED: 7 bytes]\", \"to\": \"eve\"}");
    cr_assert_eq(veil.hidden, 7);

    cr_assert_str_eq(value("Cookie", "a=1; b=2"), "[REDACTED: 8 bytes]");
    cr_assert_str_eq(value("Authorization", "Bearer my own"), "Bearer [REDACTED: 6 bytes]");
    cr_assert_str_eq(value("Idempotency-Key", "1234"), "1234");
}

Test(veil, does_not_count_the_placeholder_or_let_it_cover_more)
{
    cr_assert_str_eq(value("Authorization", "token ghp_placeholder0123456789012345678901234"),
                     "token [placeholder]");
    cr_assert_eq(veil.hidden, 0);
    cr_assert_str_eq(
        value("Authorization", "Basic eDpnaHBfcGxhY2Vob2xkZXIwMTIzNDU2Nzg5MDEyMzQ1Njc4OTAxMjM0"),
        "Basic, of x:[placeholder]");
    cr_assert_str_eq(value("X-Api-Key", "ghp_placeholder0123456789012345678901234more"),
                     "[placeholder][REDACTED: 4 bytes]");
}

Test(veil, accounts_for_every_byte_of_a_payload_that_is_called_a_password)
{
    const size_t size = 100000;
    AUTO_BUFFER struct buffer text = BUFFER(2 * size);

    buffer_format(&text, "password=%0*d", (int)size, 0);
    lines(buffer_slice(&text));
    cr_assert_eq(veil.hidden + veil.cut, size);
}

Test(veil, shows_what_follows_padding_or_says_that_it_cannot)
{
    AUTO_BUFFER struct buffer text = BUFFER((size_t)4 * ROOM);

    buffer_format(&text, "a%*s", 900 + 1, "b");
    cr_assert_str_eq(lines(buffer_slice(&text)), "a[BLANK: 900 bytes]b");

    buffer_truncate(&text, 0);
    buffer_format(&text, "%0*d", ROOM + 5, 0);
    lines(buffer_slice(&text));
    veil_say(&veil, SLICE("!"));
    cr_assert(veil.text.size == ROOM && veil.cut == 6);
}

Test(veil, keeps_text_text)
{
    cr_assert_str_eq(lines(SLICE("é\r\n\t\x1b[2J\r\xe2\x80\xae")),
                     "é\n\t\\x1b[2J\\x0d\\xe2\\x80\\xae");
    cr_assert_not(veil.is_binary);
    cr_assert_str_eq(lines(SLICE("a\U000e0041")), "a\\xf3\\xa0\\x81\\x81");
    cr_assert_str_eq(lines(SLICE("\0\xff")), "\\x00\\xff");
    cr_assert(veil.is_binary);

    reset();
    veil_add(&veil, SLICE("one\ntwo"), REDACT_TEXT);
    cr_assert_str_eq(veil.text.data, "one\\x0atwo");
}
