#include "userspace/approvals/herald.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "userspace/base/clock.h"
#include "userspace/base/json.h"
#include "userspace/base/text.h"
#include "userspace/ipc/petition.h"
#include "userspace/ipc/tally.h"
#include "userspace/policy/loader.h"

#define FIRST_PAUSE NANOSECONDS_PER_SECOND
#define LONGEST_PAUSE (600 * NANOSECONDS_PER_SECOND)
#define KEEPER_PATIENCE (30 * NANOSECONDS_PER_SECOND)
#define ERROR_SIZE 200
#define POST_KEY_SIZE 160

struct post {
    char key[POST_KEY_SIZE]; /* WEBHOOK/APPROVAL_EVENT: after the slash, its `webhook-id` */
    char sandbox[SANDBOX_UID_SIZE + 1]; /* empty if an earlier agent queued it */
    uint64_t round; /* the queue is in this order, and a sandbox has one post in each */
    unsigned attempts;
    int64_t attempt; /* the number of the one that is under way, or 0 */
    uint64_t due;    /* by clock_now(): to be sent or, while under way, to be answered */
    struct post *prev, *next;
};

/* It goes by name, because a reload replaces the configuration. */
struct mailbox {
    char name[NAME_MAX_SIZE + 1];
    struct post *posts;
    size_t count;
    size_t under_way;
    uint64_t delivered;
    uint64_t lost;
    char error[ERROR_SIZE]; /* of the last attempt; empty if that succeeded */
    struct mailbox *next;
};

/* A standalone run has no API through which a receiver could answer. */
static size_t count_webhooks(const struct herald *herald)
{
    return herald->node->uid ? herald->node->config->webhook_count : 0;
}

static const struct webhook *find_webhook(const struct herald *herald, const char *name)
{
    for (size_t i = 0; i < count_webhooks(herald); i++) {
        if (strcmp(herald->node->config->webhooks[i].name, name) == 0)
            return &herald->node->config->webhooks[i];
    }
    return NULL;
}

static struct mailbox *find_mailbox(const struct herald *herald, struct slice name)
{
    struct mailbox *mailbox = herald->mailboxes;

    while (mailbox && !slice_equal(slice_of(mailbox->name), name))
        mailbox = mailbox->next;
    return mailbox;
}

static struct mailbox *open_mailbox(struct herald *herald, struct slice name)
{
    struct mailbox *mailbox = find_mailbox(herald, name);
    if (mailbox)
        return mailbox;

    mailbox = calloc(1, sizeof(*mailbox));
    if (mailbox) {
        snprintf(mailbox->name, sizeof(mailbox->name), "%.*s", SLICE_ARGS(name));
        LL_APPEND(herald->mailboxes, mailbox);
    }
    return mailbox;
}

/* It takes no more than it leaves free, as in the desk's queues. */
static bool has_room(const struct mailbox *mailbox, const char *sandbox)
{
    size_t own = 0;

    for (const struct post *post = mailbox->posts; post; post = post->next)
        own += strcmp(post->sandbox, sandbox) == 0;
    return own + mailbox->count < HERALD_MAX_QUEUED;
}

/* Sandboxes take turns: it goes a round after its sandbox's last, or else in the first. */
static void insert_post(struct mailbox *mailbox, struct post *post)
{
    struct post *first = mailbox->posts;
    struct post *own = first ? first->prev : NULL;

    while (own && strcmp(own->sandbox, post->sandbox) != 0)
        own = own == first ? NULL : own->prev;

    struct post *before = own ?: first;
    post->round = before ? before->round + (own != NULL) : 0;
    while (before && before->next && before->next->round <= post->round)
        before = before->next;
    DL_APPEND_ELEM(mailbox->posts, before, post);
}

static bool add_post(struct mailbox *mailbox, const char *key, const char *sandbox)
{
    struct post *post = calloc(1, sizeof(*post));
    if (!post)
        return false;

    snprintf(post->key, sizeof(post->key), "%s", key);
    snprintf(post->sandbox, sizeof(post->sandbox), "%s", sandbox);
    insert_post(mailbox, post);
    mailbox->count++;
    return true;
}

static int load_post(void *context, const char *key, struct slice value, struct diag *diag)
{
    struct slice id = slice_of(key);
    struct slice name;

    slice_cut(&id, '/', &name);
    if (id.size < APPROVAL_ID_SIZE || strlen(key) >= POST_KEY_SIZE)
        return 0;

    struct mailbox *mailbox = open_mailbox(context, name);
    return mailbox && add_post(mailbox, key, "")
               ? 0
               : diag_error(diag, -ENOMEM, "cannot queue a webhook");
}

int herald_load(struct herald *herald, struct diag *diag)
{
    return shelf_each(herald->shelf, DRAWER_POSTS, load_post, herald, diag);
}

static void close_mailbox(struct herald *herald, struct mailbox *mailbox)
{
    for (struct post *post = mailbox->posts, *next; post; post = next) {
        next = post->next;
        free(post);
    }
    LL_DELETE(herald->mailboxes, mailbox);
    free(mailbox);
}

void herald_clear(struct herald *herald)
{
    while (herald->mailboxes)
        close_mailbox(herald, herald->mailboxes);
}

static const char *id_of(const struct post *post)
{
    return strchr(post->key, '/') + 1;
}

/* If it stays on the shelf, the next agent sends it again. */
static void remove_post(struct herald *herald, struct mailbox *mailbox, struct post *post)
{
    struct diag unused;
    int ignored = shelf_delete(herald->shelf, DRAWER_POSTS, post->key, &unused);

    (void)ignored;
    DL_DELETE(mailbox->posts, post);
    mailbox->count--;
    free(post);
}

static void report_loss(struct herald *herald, struct mailbox *mailbox, const char *approval_id,
                        const char *cause)
{
    struct diag why;

    mailbox->lost++;
    tally->agent.webhooks_failed++;
    diag_set(&why, "the webhook %s: %s", mailbox->name, cause);
    herald->on_loss(herald->context, approval_id, why.text);
}

static void take_failure(struct herald *herald, struct mailbox *mailbox, struct post *post,
                         struct slice cause)
{
    if (!mailbox->error[0])
        say("the webhook %s fails, and is tried again: %.*s", mailbox->name, SLICE_ARGS(cause));
    snprintf(mailbox->error, sizeof(mailbox->error), "%.*s", SLICE_ARGS(cause));

    if (++post->attempts < HERALD_MAX_ATTEMPTS) {
        post->due = clock_now() + MIN(FIRST_PAUSE << (post->attempts - 1), LONGEST_PAUSE);
        return;
    }

    report_loss(herald, mailbox, id_of(post), mailbox->error);
    remove_post(herald, mailbox, post);
}

/* `failure` is empty if it was delivered. */
static void end_attempt(struct herald *herald, struct mailbox *mailbox, struct post *post,
                        struct slice failure)
{
    post->attempt = 0;
    mailbox->under_way--;
    if (failure.size > 0) {
        take_failure(herald, mailbox, post, slice_head(failure, ERROR_SIZE));
        return;
    }

    mailbox->error[0] = '\0';
    mailbox->delivered++;
    tally->agent.webhooks_delivered++;
    remove_post(herald, mailbox, post);
}

/* Each attempt has a timestamp of its own, so that a receiver can refuse what is old. */
static bool hand_over(struct herald *herald, const struct webhook *webhook, const struct post *post)
{
    AUTO_BUFFER struct buffer body = BUFFER(MESSAGE_MAX_SIZE);
    struct webhook_signature signature = {""};
    char timestamp[sizeof("18446744073709551615")];
    struct diag unused;

    if (shelf_get(herald->shelf, DRAWER_POSTS, post->key, &body, &unused) < 0)
        return false;

    snprintf(timestamp, sizeof(timestamp), "%" PRIu64,
             clock_wall_milliseconds() / MILLISECONDS_PER_SECOND);
    if (webhook->key)
        signature = tidings_sign(webhook->key, slice_of(id_of(post)), slice_of(timestamp),
                                 buffer_slice(&body));

    struct message message = {
        .type = MESSAGE_WEBHOOK_POST,
        .number = post->attempt,
        .parts[WEBHOOK_URL] = secret_expose(webhook->url),
        .parts[WEBHOOK_BODY] = buffer_slice(&body),
        .parts[WEBHOOK_ID] = slice_of(id_of(post)),
        .parts[WEBHOOK_TIMESTAMP] = slice_of(timestamp),
        .parts[WEBHOOK_SIGNATURE] = slice_of(signature.text),
    };
    return (!webhook->key || signature.text[0]) &&
           message_send(herald->node->posts.ours, &message, MSG_DONTWAIT) == 0;
}

static void send_from(struct herald *herald, struct mailbox *mailbox, const struct webhook *webhook)
{
    uint64_t now = clock_now();

    for (struct post *post = mailbox->posts, *next; post; post = next) {
        next = post->next;
        if (now < post->due)
            continue;

        if (post->attempt) {
            end_attempt(herald, mailbox, post, SLICE("the keeper, which sends it, did not answer"));
        } else if (mailbox->under_way < HERALD_MAX_UNDER_WAY) {
            mailbox->under_way++;
            post->attempt = ++herald->last_attempt;
            post->due = now + KEEPER_PATIENCE;
            if (!hand_over(herald, webhook, post))
                end_attempt(herald, mailbox, post, SLICE("it could not be handed to the keeper"));
        }
    }
}

void herald_send(struct herald *herald)
{
    for (struct mailbox *mailbox = herald->mailboxes, *next; mailbox; mailbox = next) {
        const struct webhook *webhook = find_webhook(herald, mailbox->name);

        next = mailbox->next;
        if (webhook) {
            send_from(herald, mailbox, webhook);
            continue;
        }

        while (mailbox->posts)
            remove_post(herald, mailbox, mailbox->posts);
        close_mailbox(herald, mailbox);
    }
}

bool herald_wants(const struct herald *herald, enum minute_kind kind)
{
    for (size_t i = 0; i < count_webhooks(herald); i++) {
        if (herald->node->config->webhooks[i].events & 1u << kind)
            return true;
    }
    return false;
}

static void queue(struct herald *herald, struct mailbox *mailbox, const struct webhook *webhook,
                  const struct tidings *tidings)
{
    const char *sandbox = json_get_text(json_object_get(tidings->approval, "sandbox"), "id");
    char key[POST_KEY_SIZE];
    struct diag unused;

    if (!has_room(mailbox, sandbox)) {
        report_loss(herald, mailbox, tidings->approval_id,
                    "this sandbox has its share of the queue");
        return;
    }

    /* The id is signed with a dot after it, so it may have none. */
    snprintf(key, sizeof(key), "%s/%s_%s", mailbox->name, tidings->approval_id,
             minute_codes[tidings->kind]);
    *strrchr(key, '.') = '_';

    AUTO_FREE char *body = tidings_render(tidings, webhook->format, clock_wall_milliseconds());
    if (!body || shelf_put(herald->shelf, DRAWER_POSTS, key, slice_of(body), &unused) < 0 ||
        !add_post(mailbox, key, sandbox))
        report_loss(herald, mailbox, tidings->approval_id, "it could not be stored");
    else if (mailbox->under_way < HERALD_MAX_UNDER_WAY)
        send_from(herald, mailbox, webhook);
}

void herald_announce(struct herald *herald, const struct tidings *tidings)
{
    for (size_t i = 0; i < count_webhooks(herald); i++) {
        const struct webhook *webhook = &herald->node->config->webhooks[i];
        struct mailbox *mailbox = webhook->events & 1u << tidings->kind
                                      ? open_mailbox(herald, slice_of(webhook->name))
                                      : NULL;

        if (mailbox)
            queue(herald, mailbox, webhook, tidings);
    }
}

void herald_take_outcome(struct herald *herald, const struct message *message)
{
    if (message->type != MESSAGE_WEBHOOK_OUTCOME || message->number == 0)
        return;

    for (struct mailbox *mailbox = herald->mailboxes; mailbox; mailbox = mailbox->next) {
        struct post *post = NULL;

        DL_SEARCH_SCALAR(mailbox->posts, post, attempt, message->number);
        if (post)
            end_attempt(herald, mailbox, post, message->parts[0]);
    }
    herald_send(herald);
}

json_t *herald_describe(const struct herald *herald)
{
    static const struct mailbox unused = {0};
    json_auto_t *list = json_array();

    for (size_t i = 0; i < count_webhooks(herald); i++) {
        const char *name = herald->node->config->webhooks[i].name;
        const struct mailbox *mailbox = find_mailbox(herald, slice_of(name)) ?: &unused;
        json_t *item = json_pack("{s:s, s:I, s:I, s:I, s:o*}", "name", name, "queued",
                                 (json_int_t)mailbox->count, "delivered",
                                 (json_int_t)mailbox->delivered, "lost", (json_int_t)mailbox->lost,
                                 "error", mailbox->error[0] ? json_shown(mailbox->error) : NULL);

        if (json_array_append_new(list, item) < 0)
            return NULL;
    }
    return MOVE(list);
}
