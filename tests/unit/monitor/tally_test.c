#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "userspace/base/file.h"
#include "userspace/monitor/traffic_totals.h"

static struct proxy_tally workers[2];
static struct credential_roll roll;

static void send_event(struct proxy_tally *worker, enum event_kind kind, enum event_action action,
                       unsigned credential)
{
    char name[TALLY_NAME_SIZE + 1];

    snprintf(name, sizeof(name), "%0*u", TALLY_NAME_SIZE, credential);
    tally_count_event(worker, &(struct audit_event){.facts = {.kind = kind, .action = action},
                                                    .text[EVENT_CREDENTIAL] = slice_of(name)});
}

static struct traffic_totals add_up(void)
{
    struct traffic_totals totals = {0};

    for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
        traffic_totals_add(&totals, &workers[i], &roll);
    return totals;
}

Test(tally, a_credential_is_used_once_for_each_request)
{
    send_event(&workers[0], EVENT_HTTP, EVENT_HELD, 7);
    send_event(&workers[0], EVENT_HTTP_INTENT, EVENT_ALLOWED, 7);
    send_event(&workers[0], EVENT_SECRET_ECHOED, EVENT_ALLOWED, 7);
    send_event(&workers[0], EVENT_HTTP, EVENT_ALLOWED, 7);
    send_event(&workers[1], EVENT_HTTP, EVENT_ALLOWED, 7);

    struct traffic_totals totals = add_up();
    cr_assert_eq(roll.count, 1);
    cr_assert_eq(totals.credential_uses[0], 2);
    cr_assert_eq(totals.events[EVENT_HTTP][EVENT_ALLOWED][REASON_ALLOWED], 2);
}

Test(tally, credentials_past_the_limit_count_together_and_no_count_falls)
{
    const unsigned names = 3 * TALLY_MAX_CREDENTIALS;
    struct traffic_totals before = {0};

    for (unsigned i = 0; i < 2 * names; i++) {
        send_event(&workers[i % 5 % 2], EVENT_HTTP, EVENT_ALLOWED, i % names);

        struct traffic_totals totals = add_up();
        uint64_t sum = totals.other_credential_uses;

        for (size_t slot = 0; slot < roll.count; slot++) {
            cr_assert_geq(totals.credential_uses[slot], before.credential_uses[slot]);
            sum += totals.credential_uses[slot];
        }
        cr_assert_geq(totals.other_credential_uses, before.other_credential_uses);
        cr_assert_eq(sum, i + 1);
        before = totals;
    }
    cr_assert_eq(roll.count, TALLY_MAX_CREDENTIALS);
}

Test(tally, a_worker_cannot_make_a_label_of_what_is_no_name)
{
    workers[0].credentials[0] = (struct credential_tally){"a\"} 1\n", 1};
    workers[0].credentials[1] = (struct credential_tally){OTHER_CREDENTIALS, 1};
    workers[0].credentials[2] = (struct credential_tally){"", 1};
    cr_assert_eq(add_up().other_credential_uses, 3);

    memset(&workers[1], 0xff, sizeof(workers[1]));
    add_up();
    cr_assert_eq(roll.count, 0);
}

Test(tally, it_outlives_each_helper_and_none_can_take_it_from_under_the_agent)
{
    const struct tally *view = NULL;
    AUTO_FD int fd = tally_create(&view);

    cr_assert_geq(fd, 0);
    for (int helpers = 0; helpers < 2; helpers++) {
        pid_t pid = fork();

        if (pid == 0) {
            tally_adopt(fd);
            tally->record.stored++;
            _exit(0);
        }
        cr_assert_eq(waitpid(pid, NULL, 0), pid);
    }

    cr_assert_eq(ftruncate(fd, 0), -1);
    cr_assert_eq(view->record.stored, 2);
    tally_unmap(view);
}

Test(tally, any_other_descriptor_is_left_alone)
{
    const struct tally *before = tally;
    AUTO_FD int fd = file_in_memory("other", SLICE("text"));

    tally_adopt(fd);
    cr_assert_eq(tally, before);
    cr_assert_eq(lseek(fd, 0, SEEK_END), 4);
}
