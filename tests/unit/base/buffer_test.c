#include "userspace/base/buffer.h"

#include <criterion/criterion.h>

#include "userspace/base/wipe.h"

Test(buffer, a_formatted_text_that_does_not_fit_leaves_none_of_its_bytes)
{
    AUTO_WIPED_BUFFER struct buffer out = wiped_buffer(8);

    buffer_format(&out, "%s", "ab");
    buffer_format(&out, "%s", "sesame!");
    cr_assert(out.failed);
    cr_assert_eq(out.size, 2);
    cr_assert_arr_eq(out.data, "ab\0\0\0\0\0\0", 9);

    buffer_truncate(&out, 2);
    buffer_format(&out, "%s", "sesame");
    cr_assert_not(out.failed);
    cr_assert_str_eq(out.data, "absesame");
}
