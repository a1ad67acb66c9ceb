#include "userspace/agent/helper.h"

#include <criterion/criterion.h>
#include <sys/wait.h>

#define PATIENCE_MS 50
#define CAPACITY 65536

static void ignore_notice(void *context, const struct audit_event *event)
{
}

/* It owes one reply, and sends notices instead until its channel is closed. */
static struct helper start_chatterer(useconds_t pause)
{
    struct helper helper = HELPER_NONE("shipper", -1);
    int ends[2];

    cr_assert_eq(message_channel(ends, CAPACITY), 0);
    helper.pid = fork();
    if (helper.pid == 0) {
        close(ends[0]);
        while (audit_event_send(ends[1], &(struct audit_event){.facts.kind = EVENT_GAP}, 0) == 0) {
            if (pause > 0)
                usleep(pause);
        }
        _exit(EXIT_SUCCESS);
    }

    close(ends[1]);
    helper.channel = ends[0];
    helper.patience_ms = PATIENCE_MS;
    helper.unanswered = 1;
    helper.on_notice = ignore_notice;
    return helper;
}

Test(agent_helper, notices_do_not_put_off_a_reply_for_ever, .timeout = 30)
{
    static const useconds_t pauses[] = {0, 2000};
    struct diag diag;

    for (size_t i = 0; i < ARRAY_SIZE(pauses); i++) {
        struct helper helper = start_chatterer(pauses[i]);

        cr_assert_eq(helper_await(&helper, NULL, 0, &diag), -ETIMEDOUT);
        cr_assert_not(helper_is_up(&helper));
        waitpid(helper.pid, NULL, 0);
    }
}
