#include <string.h>

#include "tests/unit/policy/support.h"

#define LIMITS "version: 1\nlimits:\n  "

Test(policy_limits, are_read_as_people_write_them_and_printed_one_way)
{
    const struct {
        const char *text;
        enum limit limit;
        uint64_t amount;
        const char *printed;
    } cases[] = {
        {LIMITS "ttl: 90s", LIMIT_TTL, 90000, "1m30s"},
        {LIMITS "ttl: 1h30m", LIMIT_TTL, 5400000, "1h30m"},
        {LIMITS "ttl: 1.5h", LIMIT_TTL, 5400000, "1h30m"},
        {LIMITS "ttl: 2 days 30 min", LIMIT_TTL, 174600000, "2d30m"},
        {LIMITS "ttl: 0.25s", LIMIT_TTL, 250, "250ms"},
        {LIMITS "cpu: 2.0", LIMIT_CPU, 2000, "2"},
        {LIMITS "cpu: .5", LIMIT_CPU, 500, "500m"},
        {LIMITS "cpu: 1500m", LIMIT_CPU, 1500, "1500m"},
        {LIMITS "memory: 4Gi", LIMIT_MEMORY, 4294967296, "4Gi"},
        {LIMITS "memory: 512M", LIMIT_MEMORY, 512000000, "512M"},
        {LIMITS "memory: 1.5 GiB", LIMIT_MEMORY, 1610612736, "1536Mi"},
        {LIMITS "memory: 67108865", LIMIT_MEMORY, 67108865, "67108865B"},
        {LIMITS "pids: '512.0'", LIMIT_PIDS, 512, "512"},
        {LIMITS "disk: 20GB", LIMIT_DISK, 20000000000, "20G"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(policy) struct policy *policy = load(cases[i].text);
        struct quantity_text printed = limit_format(cases[i].limit, cases[i].amount);

        cr_expect_eq(policy->limits.amounts[cases[i].limit], cases[i].amount, "%s", cases[i].text);
        cr_expect_str_eq(printed.text, cases[i].printed);
    }
}

Test(policy_limits, that_are_ambiguous_or_absurd_are_refused)
{
    const char *const cases[][2] = {
        {LIMITS "ttl: 30", "3:8: invalid `ttl` \"30\": each number needs a unit"},
        {LIMITS "ttl: 1h30", "each number needs a unit"},
        {LIMITS "ttl: 3M", "m (minutes)"},
        {LIMITS "ttl: 1:30", "not a duration; write it like 90s"},
        {LIMITS "ttl: 30m1h", "from the largest down"},
        {LIMITS "ttl: 30ms", "from 100ms to 365d"},
        {LIMITS "ttl: 999999999999999999d", "from 100ms to 365d"},
        {LIMITS "ttl: 0", "for no limit, remove the key"},
        {LIMITS "cpu: 50%", "of one core or of all"},
        {LIMITS "cpu: 2000", "500m is half of one"},
        {LIMITS "cpu: 0.5m", "cannot be split"},
        {LIMITS "cpu: 1,5", "not a positive amount"},
        {LIMITS "memory: 512m", "tools disagree"},
        {LIMITS "memory: 4gb", "512Mi or 4Gi"},
        {LIMITS "memory: 512", "a plain number is bytes"},
        {LIMITS "memory: -4Gi", "not a positive amount"},
        {LIMITS "memory: 4 gigs", "the unit is unknown"},
        {LIMITS "memory: [4Gi]", "a single value"},
        {LIMITS "pids: 1.5", "cannot be split"},
        {LIMITS "pids: 99999999", "from 1 to 4194304"},
        {LIMITS "disk: 1Gi 5Mi", "not a positive amount"},
        {LIMITS "memroy: 4Gi", "did you mean \"memory\"?"},
        {"version: 1\nttl: 1m", "it belongs under `limits`"},
        {"version: 1\nwaive: [limits.dsk]", "did you mean \"limits.disk\"?"},
        {"version: 1\nwaive: memory", "did you mean \"limits.memory\"?"},
        {"version: 1\nwaive: [egress]", "name one of limits.ttl, limits.cpu"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(slice_of(cases[i][0]), cases[i][1]);
}

Test(policy_limits, of_hundreds_of_cores_get_a_warning)
{
    AUTO(policy) struct policy *policy = load(LIMITS "cpu: 500");

    cr_assert_eq(policy->warning_count, 1);
    cr_assert(strstr(policy->warnings[0], "500 whole cores"));
}

Test(policy_limits, are_waived_alike_by_key_and_by_flag)
{
    AUTO(policy) struct policy *none = load("version: 1");
    AUTO(policy) struct policy *keyed = load("version: 1\nwaive: [limits.disk, limits.cpu]");
    AUTO(policy) struct policy *flagged = NULL;
    struct policy_sources sources = {.waive = WORDS("limits.cpu", "limits.disk", "dsk")};
    struct diag diag;

    sources.waive_count = 2;
    cr_assert_eq(policy_load(&sources, &flagged, &diag), 0);
    cr_assert(keyed->limits.waived[LIMIT_DISK] && !keyed->limits.waived[LIMIT_MEMORY]);
    cr_assert_str_eq(flagged->hash, keyed->hash);
    cr_assert_str_neq(none->hash, keyed->hash);

    sources.waive_count = 3;
    cr_assert_lt(policy_load(&sources, &flagged, &diag), 0);
    cr_assert_str_eq(
        diag.text,
        "--waive: \"dsk\" is not a key that can be waived; did you mean \"limits.disk\"?");
}

Test(policy_limits, a_duration_of_zero_is_written_so_that_it_can_be_read_again)
{
    struct quantity_text written = quantity_format(QUANTITY_DURATION, 0);
    uint64_t amount = 1;
    struct diag diag;

    cr_expect_eq(quantity_parse(QUANTITY_DURATION, slice_of(written.text), &amount, &diag), 0);
    cr_expect_eq(amount, 0);
}
