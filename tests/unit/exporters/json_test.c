#include "exporters/json.h"

#include <criterion/criterion.h>
#include <jansson.h>

Test(export_json, puts_commas_between_members_and_items)
{
    AUTO_BUFFER struct buffer out = BUFFER(256);

    json_begin_object(&out, NULL);
    json_put_string(&out, "a", "{");
    json_begin_array(&out, "b");
    json_put_number(&out, NULL, 0);
    json_put_number(&out, NULL, UINT64_MAX);
    json_end_array(&out);
    json_put_flag(&out, "no", false);
    json_put_optional(&out, "empty", SLICE(""));
    json_put_flag(&out, "c", true);
    json_end_object(&out);

    cr_assert_str_eq(buffer_string(&out),
                     "{\"a\":\"{\",\"b\":[0,18446744073709551615],\"c\":true}");
}

Test(export_json, escapes_what_could_steer_a_terminal_and_spells_out_invalid_bytes)
{
    AUTO_BUFFER struct buffer out = BUFFER(256);

    json_put_text(&out, NULL, SLICE("\"\\\n\0\x1b\x7f é \xc2\x9b \xe2\x80\xae \xff \xed\xa0\x80"));
    cr_assert_str_eq(buffer_string(&out), "\"\\\"\\\\\\n\\u0000\\u001b\\u007f é \\u009b \\u202e "
                                          "\\\\xff \\\\xed\\\\xa0\\\\x80\"");
}

Test(export_json, escapes_characters_without_width_and_keeps_their_value)
{
    AUTO_BUFFER struct buffer out = BUFFER(256);
    const struct slice text = SLICE("a\U000e0041\ufe0f\u00ad\U0001f600");

    json_put_text(&out, NULL, text);
    cr_assert_str_eq(buffer_string(&out), "\"a\\udb40\\udc41\\ufe0f\\u00ad\U0001f600\"");

    json_t *string = json_loads(buffer_string(&out), JSON_DECODE_ANY, NULL);
    cr_assert_str_eq(json_string_value(string), text.data);
    json_decref(string);
}

Test(export_json, makes_valid_json_of_every_pair_of_bytes)
{
    AUTO_BUFFER struct buffer out = BUFFER(2 * 1024 * 1024);

    json_begin_array(&out, NULL);
    for (unsigned value = 0; value <= UINT16_MAX; value++) {
        uint16_t pair = value;

        json_put_text(&out, NULL, SLICE_OF_OBJECT(pair));
    }
    json_end_array(&out);

    json_t *array = json_loadb(out.data, out.size, JSON_ALLOW_NUL, NULL);
    cr_assert_eq(json_array_size(array), UINT16_MAX + 1);
    json_decref(array);
}

Test(export_json, finds_what_needs_escaping_at_any_place_in_a_text_of_any_length)
{
    AUTO_BUFFER struct buffer out = BUFFER(256);
    const char specials[] = "\"\\\x1f\x7f\x80\xff";
    char text[50];

    for (size_t size = 1; size <= sizeof(text); size++) {
        for (size_t i = 0; i < size * strlen(specials); i++) {
            memset(text, '~', sizeof(text));
            text[i % size] = specials[i / size];
            buffer_truncate(&out, 0);
            json_append_escaped(&out, (struct slice){text, size});

            if (out.data[i % size] != '\\' || strspn(out.data, "~") != i % size ||
                !slice_ends_with(buffer_slice(&out),
                                 slice_skip((struct slice){text, size}, i % size + 1)))
                cr_assert_fail("byte %zu of %zu gave %s", i % size, size, out.data);
        }
    }
}

Test(export_json, writes_numbers_of_every_length)
{
    AUTO_BUFFER struct buffer out = BUFFER(4096);
    AUTO_BUFFER struct buffer expected = BUFFER(4096);

    for (uint64_t power = 1, digits = 1; digits <= 20; power *= 10, digits++) {
        for (uint64_t number = power - 1; number <= power + 1; number++) {
            json_put_number(&out, NULL, number);
            buffer_format(&expected, "%s%ju", expected.size > 0 ? "," : "", (uintmax_t)number);
        }
    }
    cr_assert_str_eq(buffer_string(&out), buffer_string(&expected));
}
