#include <stdio.h>
#include <sys/socket.h>

#include "tests/unit/approvals/office.h"
#include "userspace/approvals/herald.h"
#include "userspace/base/member.h"

static void count_loss(void *losses, const char *approval_id, const char *why)
{
    cr_assert_str_eq(why, "the webhook bot: its queue is full");
    ++*(size_t *)losses;
}

static size_t count_posts(int64_t *last)
{
    static struct message_storage storage;
    struct message post;
    size_t count = 0;

    for (; message_receive(office.node.posts.theirs, &post, &storage, MSG_DONTWAIT) == 0; count++)
        *last = post.number;
    return count;
}

Test(herald, a_receiver_that_hangs_costs_a_bounded_queue_and_each_loss_is_told,
     .init = config_folder_enter, .fini = office_close)
{
    json_auto_t *approval = json_object();
    struct shelf shelf;
    size_t losses = 0;
    struct herald herald = {&office.node, &shelf, count_loss, &losses};
    struct diag diag;
    int64_t last = 0;

    config_folder_write("key", FIRST_TOKEN);
    office_open("webhooks: [{name: bot, url: 'https://hooks.test', secret: 'file:key'}]");
    cr_assert_eq(shelf_open(&shelf, NULL, &diag), 0);

    for (unsigned i = 0; i < HERALD_MAX_QUEUED + 2; i++) {
        char id[APPROVAL_ID_SIZE + 1];

        snprintf(id, sizeof(id), "%026u", i);
        herald_announce(&herald,
                        &(struct tidings){MINUTE_APPROVAL_REQUEST, id, .approval = approval});
    }
    cr_assert_eq(losses, 2);
    cr_assert_eq(count_posts(&last), HERALD_MAX_UNDER_WAY);

    /* An outcome counts once, and makes room for the next. */
    for (int repeat = 0; repeat < 2; repeat++)
        herald_take_outcome(&herald, &(struct message){MESSAGE_WEBHOOK_OUTCOME, .number = last});
    cr_assert_eq(count_posts(&last), 1);

    json_auto_t *health = herald_describe(&herald);
    cr_assert_eq(member_count(json_array_get(health, 0), "queued"), HERALD_MAX_QUEUED - 1);
    cr_assert_eq(member_count(json_array_get(health, 0), "delivered"), 1);
    herald_clear(&herald);
    shelf_close(&shelf);
}
