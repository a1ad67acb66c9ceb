#include "userspace/monitor/health.h"

#include <criterion/criterion.h>

#define START NANOSECONDS_PER_SECOND

static struct health sound(void)
{
    struct health health = {0};

    for (enum check check = 0; check < CHECK_COUNT; check++)
        health_pass(&health, check);
    return health;
}

Test(health, a_new_agent_is_alive_and_not_yet_ready)
{
    const struct health health = {0};

    cr_assert(health_is_alive(&health, 10 * HEALTH_PATIENCE));
    cr_assert_not(health_is_ready(&health));
}

Test(health, any_failure_ends_readiness_and_only_a_lasting_one_of_the_path_ends_liveness)
{
    for (enum check check = 0; check < CHECK_COUNT; check++) {
        struct health health = sound();

        cr_assert(health_is_ready(&health));
        health_fail(&health, check, START, "first");
        health_fail(&health, check, START + HEALTH_PATIENCE - 1, "again");

        cr_assert_not(health_is_ready(&health));
        cr_assert(health_is_alive(&health, START + HEALTH_PATIENCE - 1));
        cr_assert_eq(health_is_alive(&health, START + HEALTH_PATIENCE),
                     check == CHECK_TC || check == CHECK_RECORD);
    }
}

Test(health, one_probe_that_passes_starts_the_patience_afresh)
{
    struct health health = sound();

    health_fail(&health, CHECK_PROXY, START, "slow");
    health_pass(&health, CHECK_PROXY);
    health_fail(&health, CHECK_PROXY, START + HEALTH_PATIENCE, "slow");

    cr_assert(health_is_alive(&health, START + HEALTH_PATIENCE));
    cr_assert_eq(health.checks[CHECK_PROXY].failures, 2);
}

Test(health, each_check_has_one_line)
{
    AUTO_BUFFER struct buffer out = BUFFER(1024);
    struct health health = sound();

    health_fail(&health, CHECK_GATEWAY, START, "no\nlink");
    health_skip(&health, CHECK_DNS);
    health_describe(&health, &out);

    cr_assert_str_eq(
        buffer_string(&out),
        "tc: ok\nrecord: ok\ngateway: failed: no\\x0alink\nproxy: ok\ndns: not probed\n");
}
