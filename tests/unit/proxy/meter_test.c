#include <criterion/criterion.h>
#include <sys/mman.h>

#include "proxy/budget.h"
#include "tests/unit/policy/support.h"
#include "userspace/base/clock.h"

#define SECOND 1000ull
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

DEFINE_AUTO(book, struct meter_book *, meter_book_close)

/* The wait, or 0 if it was counted. */
static uint64_t spend(struct meter_book *book, uint64_t key, struct rate rate, uint64_t amount,
                      uint64_t now)
{
    struct meter *meter = meter_find(book, key, rate, now);
    uint64_t wait = meter_wait(meter, rate, amount, now);

    if (wait == 0)
        meter_add(meter, amount);
    return wait;
}

Test(meter, no_stretch_of_the_period_holds_more_than_the_amount)
{
    const struct rate rates[] = {{10, HOUR}, {3, SECOND}, {7, 1001}};

    for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
        AUTO(book) struct meter_book *book = meter_book_open(-1);
        struct rate rate = rates[i];
        uint64_t passed[200];
        unsigned seed = 1;
        size_t count = 0;

        for (uint64_t now = 0; count < ARRAY_SIZE(passed);
             now += rand_r(&seed) % (rate.period / 9)) {
            uint64_t since = count >= rate.amount ? now - passed[count - rate.amount] : UINT64_MAX;
            bool fits = spend(book, 1, rate, 1, now) == 0;

            cr_assert(!fits || since > rate.period);
            cr_assert(fits || since < rate.period + rate.period / 20);
            if (fits)
                passed[count++] = now;
        }
    }
}

Test(meter, the_wait_is_just_long_enough)
{
    AUTO(book) struct meter_book *book = meter_book_open(-1);
    struct rate rate = {100, HOUR};

    cr_assert_eq(spend(book, 1, rate, 60, 5 * SECOND), 0);
    cr_assert_eq(spend(book, 1, rate, 40, 10 * MINUTE), 0);
    cr_assert_eq(spend(book, 1, rate, 61, 20 * MINUTE), 51 * MINUTE);
    cr_assert_eq(spend(book, 1, rate, 101, 20 * MINUTE), HOUR);
    cr_assert_eq(spend(book, 1, rate, 60, 20 * MINUTE), 41 * MINUTE);
    cr_assert_eq(spend(book, 1, rate, 60, 61 * MINUTE - 1), 1);
    cr_assert_eq(spend(book, 1, rate, 60, 61 * MINUTE), 0);
    cr_assert_eq(spend(book, 2, rate, 100, 61 * MINUTE), 0);
}

Test(meter, a_changed_rate_gives_nothing_back)
{
    AUTO(book) struct meter_book *book = meter_book_open(-1);

    cr_assert_eq(spend(book, 1, (struct rate){5, HOUR}, 5, HOUR), 0);
    cr_assert_neq(spend(book, 1, (struct rate){2, HOUR}, 1, HOUR), 0);
    cr_assert_eq(spend(book, 1, (struct rate){6, MINUTE}, 1, HOUR), 0);
    cr_assert_neq(spend(book, 1, (struct rate){6, MINUTE}, 1, HOUR), 0);
}

Test(meter, a_full_book_gives_up_the_meter_that_ends_first)
{
    AUTO(book) struct meter_book *book = meter_book_open(-1);

    cr_assert_eq(spend(book, 1, (struct rate){1, HOUR}, 1, 0), 0);
    for (uint64_t key = 2; key < 3 * METER_BOOK_SLOTS; key++)
        cr_assert_eq(spend(book, key, (struct rate){1, MINUTE}, 1, key), 0);
    cr_assert_neq(spend(book, 1, (struct rate){1, HOUR}, 1, MINUTE), 0);
}

Test(meter, those_of_earlier_policies_crowd_out_none_that_is_in_force)
{
    AUTO(book) struct meter_book *book = meter_book_open(-1);
    AUTO(policy) struct policy *policy = load(EGRESS "- {host: a.test, rate: 1/h, upload: 1Ki/h}");
    const struct verdict verdict = verdict_of_rule(policy->entries, &policy->entries->own);
    const struct http_head request = {.method = SLICE("GET")};
    uint64_t now = clock_now() / NANOSECONDS_PER_MILLISECOND;
    struct outcome refusal;

    for (uint64_t key = 1; key <= METER_BOOK_SLOTS; key++)
        cr_assert_eq(spend(book, key, (struct rate){1, 24 * HOUR}, 1, now), 0);

    for (int round = 0; round < 3; round++) {
        budget_take_up(book, policy);
        cr_assert_eq(budget_admit(book, &verdict, &request, 0, true, &refusal), round == 0);
    }
}

Test(meter, a_book_of_format_1_opens_whole)
{
    /* The second slot: key 7, an hour, and 3 used in minute 62. */
    uint64_t words[sizeof(struct meter_book) / sizeof(uint64_t)] = {
        [64] = 9, 1000, [128] = 7, 3600000, 62, 0, 3};

    memcpy(words, "keyweir meters 1\n", sizeof(METER_BOOK_MAGIC));
    AUTO_FD int file = memfd_create("book", 0);
    cr_assert_eq(write(file, words, sizeof(words)), sizeof(words));

    AUTO(book) struct meter_book *book = meter_book_open(file);
    cr_assert_str_eq(book->magic, METER_BOOK_MAGIC);
    cr_assert_eq(spend(book, 7, (struct rate){3, HOUR}, 1, 63 * MINUTE), HOUR);
}
