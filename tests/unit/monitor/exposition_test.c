#include "userspace/monitor/exposition.h"

#include <criterion/criterion.h>

#include "userspace/base/clock.h"

Test(exposition, a_labels_value_stays_text)
{
    AUTO_BUFFER struct buffer out = BUFFER(1024);
    struct exposition page = {&out};

    exposition_begin(&page, "uses_total", "Uses.");
    exposition_put(&page, LABELS("a", "x\"} 1\nforged{b=\"\\", "b", "é\xff\xc3"), UINT64_MAX);
    exposition_add(&page, "ready", 1, "Ready.");

    cr_assert_str_eq(buffer_string(&out),
                     "# HELP keyweir_uses_total Uses.\n"
                     "# TYPE keyweir_uses_total counter\n"
                     "keyweir_uses_total{a=\"x\\\"} 1\\nforged{b=\\\"\\\\\",b=\"é\uFFFD\uFFFD\"} "
                     "18446744073709551615\n"
                     "# HELP keyweir_ready Ready.\n"
                     "# TYPE keyweir_ready gauge\n"
                     "keyweir_ready 1\n");
}

Test(exposition, a_histograms_buckets_hold_their_bound_and_all_below_it)
{
    const uint64_t millisecond = NANOSECONDS_PER_MILLISECOND;
    const uint64_t times[] = {0, millisecond, millisecond + 1, 6 * millisecond,
                              90000 * NANOSECONDS_PER_SECOND};
    AUTO_BUFFER struct buffer out = BUFFER(1024);
    struct exposition page = {&out, "wait_seconds"};
    struct histogram histogram = {0};

    for (size_t i = 0; i < ARRAY_SIZE(times); i++)
        histogram_observe(&histogram, times[i]);
    exposition_put_histogram(&page, LABELS("kind", "a"), &histogram, millisecond, 5 * millisecond);

    cr_assert_str_eq(buffer_string(&out),
                     "keyweir_wait_seconds_bucket{kind=\"a\",le=\"0.001\"} 2\n"
                     "keyweir_wait_seconds_bucket{kind=\"a\",le=\"0.0025\"} 3\n"
                     "keyweir_wait_seconds_bucket{kind=\"a\",le=\"0.005\"} 3\n"
                     "keyweir_wait_seconds_bucket{kind=\"a\",le=\"+Inf\"} 5\n"
                     "keyweir_wait_seconds_sum{kind=\"a\"} 90000.008000\n"
                     "keyweir_wait_seconds_count{kind=\"a\"} 5\n");
}
