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
