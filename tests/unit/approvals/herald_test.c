#include <stdio.h>
#include <sys/socket.h>

#include "tests/unit/approvals/office.h"
#include "userspace/approvals/herald.h"
#include "userspace/base/member.h"

static void count_loss(void *losses, const char *approval_id, const char *why)
{
    cr_assert_str_eq(why, "the webhook bot: this sandbox has its share of the queue");
    ++*(size_t *)losses;
}

static void announce(struct herald *herald, const char *sandbox, unsigned number)
{
    json_auto_t *approval = json_pack("{s:{s:s}}", "sandbox", "id", sandbox);
    char id[APPROVAL_ID_SIZE + 1];

    snprintf(id, sizeof(id), "%026u", number);
    herald_announce(herald, &(struct tidings){MINUTE_APPROVAL_REQUEST, id, .approval = approval});
}

/* The texts of the last are good until the next call. */
static size_t count_posts(struct message *last)
{
    static struct message_storage storage;
    struct message post;
    size_t count = 0;

    for (; message_receive(office.node.posts.theirs, &post, &storage, MSG_DONTWAIT) == 0; count++)
        *last = post;
    return count;
}

Test(herald, a_flood_costs_a_bounded_queue_and_neither_drops_nor_buries_a_neighbours_webhook,
     .init = config_folder_enter, .fini = office_close)
{
    const size_t share = HERALD_MAX_QUEUED / 2;
    struct shelf shelf;
    size_t losses = 0;
    struct herald herald = {&office.node, &shelf, count_loss, &losses};
    struct message last = {0};
    struct diag diag;

    config_folder_write("key", FIRST_TOKEN);
    office_open("webhooks: [{name: bot, url: 'https://hooks.test', secret: 'file:key'}]");
    cr_assert_eq(shelf_open(&shelf, NULL, &diag), 0);

    for (unsigned i = 0; i < share + 2; i++)
        announce(&herald, "loud", i);
    announce(&herald, "quiet", 777777);
    cr_assert_eq(losses, 2);
    cr_assert_eq(count_posts(&last), HERALD_MAX_UNDER_WAY);

    /* An outcome counts once, and makes room for the next. */
    struct message outcome = {MESSAGE_WEBHOOK_OUTCOME, .number = last.number};
    for (int repeat = 0; repeat < 2; repeat++)
        herald_take_outcome(&herald, &outcome);
    cr_assert_eq(count_posts(&last), 1);
    cr_assert(slice_ends_with(last.parts[WEBHOOK_ID], SLICE("777777_approval_request")));

    json_auto_t *health = herald_describe(&herald);
    cr_assert_eq(member_count(json_array_get(health, 0), "queued"), share);
    cr_assert_eq(member_count(json_array_get(health, 0), "delivered"), 1);
    herald_clear(&herald);
    shelf_close(&shelf);
}
