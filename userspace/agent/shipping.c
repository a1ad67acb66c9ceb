#include "userspace/agent/shipping.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "userspace/agent/waybill.h"
#include "userspace/base/clock.h"
#include "userspace/base/json.h"
#include "userspace/base/text.h"
#include "userspace/ipc/tally.h"

#define TICK_MICROSECONDS 100000
#define PATIENCE_MS 15000
#define ROUNDS_INTERVAL NANOSECONDS_PER_SECOND
#define FIRST_BACKOFF (100 * NANOSECONDS_PER_MILLISECOND)
#define LONGEST_BACKOFF (5 * NANOSECONDS_PER_SECOND)

/* Of one spell of failure: causes of further kinds are shown in the health, but not said. */
#define MAX_SAID 8

/* Beside the kinds of cause that the shipper tells of. */
#define KIND_NO_SHIPPER UINT64_MAX

struct shipping {
    struct node *node;
    int state_folder;
    int news;
    struct event *tick;
    struct event *hearing;

    struct helper helper;
    bool is_enabled;
    bool has_served; /* the present shipper has answered a call */
    bool owes_settings;
    bool told_unreadable;
    uint64_t digest; /* of the waybill that it has */
    uint64_t next_rounds;

    enum shipper_state state;
    struct diag error; /* the last */
    uint64_t said[MAX_SAID];
    size_t said_count;
};

int shipping_check(const struct config *config, struct diag *diag)
{
    AUTO_WAYBILL struct waybill waybill = {0};

    if (!config->kafka)
        return 0;

    AUTO_FD int news = epoll_create1(EPOLL_CLOEXEC);
    struct helper helper = HELPER_NONE("shipper", news);

    helper.patience_ms = PATIENCE_MS;
    int err = waybill_fill(&waybill, config->kafka, diag);
    waybill.call.type = MESSAGE_SHIPPER_CHECK;
    err = err ?: helper_start(&helper, diag) ?: helper_call(&helper, &waybill.call, diag);
    helper_retire(&helper);

    if (err < 0)
        diag_prefix(diag, "%s: `kafka`", config->keyring.path);
    return err;
}

static void fail(struct shipping *shipping, uint64_t kind, struct slice cause)
{
    shipping->state = SHIPPER_FAILING;
    diag_set(&shipping->error, "%.*s", SLICE_ARGS(cause));

    for (size_t i = 0; i < shipping->said_count; i++) {
        if (shipping->said[i] == kind)
            return;
    }
    if (shipping->said_count < MAX_SAID) {
        shipping->said[shipping->said_count++] = kind;
        say("events for Kafka wait in the spool: %s", shipping->error.text);
    }
}

static void take_notice(void *context, const struct audit_event *notice)
{
    struct shipping *shipping = context;

    if (notice->facts.status == SHIPPER_FAILING)
        fail(shipping, notice->facts.count, notice->text[EVENT_DETAIL]);
    if (notice->facts.status != SHIPPER_OK)
        return;

    if (shipping->said_count > 0)
        say("Kafka takes events again");
    shipping->state = SHIPPER_OK;
    shipping->said_count = 0;
}

static void give_up(struct shipping *shipping, const struct diag *why)
{
    struct helper *helper = &shipping->helper;

    helper_abandon(helper);
    helper->backoff = clock_now() - helper->started > 2 * LONGEST_BACKOFF
                          ? FIRST_BACKOFF
                          : MIN(MAX(2 * helper->backoff, FIRST_BACKOFF), LONGEST_BACKOFF);
    fail(shipping, KIND_NO_SHIPPER, slice_of(why->text));
}

static int open_file(const struct shipping *shipping, const char *name, int access,
                     struct diag *diag)
{
    int fd = openat(shipping->state_folder, name, access | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
                    S_IRUSR | S_IWUSR);

    return fd < 0 ? diag_errno(diag, "cannot open %s in the state folder", name) : fd;
}

static int open_files(const struct shipping *shipping, struct message *call, struct diag *diag)
{
    static const char *const names[SHIPPER_FD_COUNT] = {
        [SHIPPER_FD_PLACE] = SHIPPING_PLACE_FILE,
        [SHIPPER_FD_CURSOR] = SHIPPING_CURSOR_FILE,
        [SHIPPER_FD_OTHER_CURSOR] = SHIPPING_OTHER_CURSOR_FILE,
    };

    /* Not a copy of the exporter's descriptor, which has its lock and its place in a listing. */
    int spool = openat(shipping->node->spool, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (spool < 0)
        return diag_errno(diag, "cannot open the spool");

    for (call->fds[call->fd_count++] = spool; call->fd_count < SHIPPER_FD_COUNT; call->fd_count++) {
        call->fds[call->fd_count] = open_file(shipping, names[call->fd_count], O_RDWR, diag);
        if (call->fds[call->fd_count] < 0)
            return call->fds[call->fd_count];
    }

    /* The lock goes with the descriptor. */
    if (flock(call->fds[SHIPPER_FD_CURSOR], LOCK_EX | LOCK_NB) < 0)
        return diag_fail(diag, -EBUSY, "an earlier shipper still holds the cursor");
    return 0;
}

/* Files are read each time, so that a rotated password or certificate needs no reload. */
static int send_settings_if_changed(struct shipping *shipping, struct diag *diag)
{
    const struct node *node = shipping->node;
    AUTO_WAYBILL struct waybill waybill = {0};

    int err = waybill_fill(&waybill, node->config->kafka, diag);
    if (err < 0 && shipping->owes_settings)
        return err;
    if (err < 0 && !shipping->told_unreadable)
        say("Kafka's credentials stay as they were: %s", diag->text);

    shipping->told_unreadable = err < 0;
    if (err < 0 || (waybill.digest == shipping->digest && !shipping->owes_settings))
        return 0;

    shipping->digest = waybill.digest;
    shipping->owes_settings = false;
    return waybill_add_roots(&waybill, node->config->kafka, buffer_slice(&node->roots), diag)
               ?: helper_send(&shipping->helper, &waybill.call, diag);
}

static int start(struct shipping *shipping, struct diag *diag)
{
    struct helper *helper = &shipping->helper;
    struct utsname system = {0};

    uname(&system);
    AUTO_MESSAGE struct message call = {
        .type = MESSAGE_SHIPPER_CONFIGURE,
        .parts = {slice_of(shipping->node->uid), slice_of(system.nodename)},
    };

    helper_stop(helper);
    helper->started = clock_now();
    shipping->has_served = false;
    shipping->owes_settings = true;
    return open_files(shipping, &call, diag) ?: helper_start(helper, diag)
                                             ?: helper_send(helper, &call, diag) ?: send_settings_if_changed(shipping, diag);
}

/* Nothing is sent while a call is unanswered, so the channel has room and no send waits. */
static int make_rounds(struct shipping *shipping, struct diag *diag)
{
    struct helper *helper = &shipping->helper;
    uint64_t now = clock_now();

    if (helper->unanswered > 0) {
        bool is_overdue = now - helper->probed > PATIENCE_MS * NANOSECONDS_PER_MILLISECOND;

        return is_overdue
                   ? diag_fail(diag, -ETIMEDOUT, "the shipper does not answer, and is replaced")
                   : 0;
    }
    if (now < shipping->next_rounds && !shipping->owes_settings)
        return 0;

    shipping->next_rounds = now + ROUNDS_INTERVAL;
    helper->probed = now;
    return send_settings_if_changed(shipping, diag)
               ?: helper_send(helper, &(struct message){MESSAGE_SHIPPER_PROBE}, diag);
}

static int restart(struct shipping *shipping, struct diag *diag)
{
    struct helper *helper = &shipping->helper;
    bool was_lost = shipping->has_served;

    int err = start(shipping, diag);
    if (!was_lost)
        return err;

    json_auto_t *details =
        json_pack("{s:s, s:I}", "helper", helper->name, "restarts", (json_int_t)++helper->restarts);
    node_note(shipping->node, NULL, &(struct note){NOTE_HELPER_RESTART, NULL, details});
    return err;
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct shipping *shipping = context;
    struct helper *helper = &shipping->helper;
    unsigned unanswered = helper->unanswered;
    struct diag diag;

    /* One that was dismissed has had a tick in which to leave. Nothing waits for it to go. */
    if (!helper_is_up(helper) && helper_lingers(helper)) {
        helper_abandon(helper);
        return;
    }
    if (!shipping->is_enabled) {
        helper_stop(helper);
        event_del(shipping->tick);
        return;
    }

    int err = helper_serve(helper, &diag);
    shipping->has_served |= err == 0 && helper->unanswered < unanswered;

    if (err == 0 && helper_is_up(helper))
        err = make_rounds(shipping, &diag);
    else if (err == 0 && clock_now() >= helper->started + helper->backoff)
        err = restart(shipping, &diag);
    if (err < 0)
        give_up(shipping, &diag);
}

static void shipping_free(struct shipping *shipping)
{
    helper_retire(&shipping->helper);
    if (shipping->tick)
        event_free(shipping->tick);
    if (shipping->hearing)
        event_free(shipping->hearing);
    fd_close(&shipping->news);
    free(shipping);
}
DEFINE_AUTO(shipping, struct shipping *, shipping_free)

struct shipping *shipping_new(struct event_base *base, struct node *node, int state_folder)
{
    AUTO(shipping) struct shipping *shipping = malloc(sizeof(*shipping));
    if (!shipping)
        return NULL;

    *shipping = (struct shipping){node, state_folder, epoll_create1(EPOLL_CLOEXEC)};
    shipping->helper = HELPER_NONE("shipper", shipping->news);
    shipping->helper.patience_ms = PATIENCE_MS;
    shipping->helper.on_notice = take_notice;
    shipping->helper.context = shipping;

    shipping->tick = event_new(base, -1, EV_PERSIST, on_event, shipping);
    shipping->hearing = event_new(base, shipping->news, EV_READ | EV_PERSIST, on_event, shipping);
    bool is_whole = shipping->news >= 0 && shipping->tick && shipping->hearing &&
                    event_add(shipping->hearing, NULL) == 0;
    return is_whole ? MOVE(shipping) : NULL;
}

/* The exporter keeps for Kafka what lies past the place in this file. */
static void tell_exporter(struct shipping *shipping)
{
    struct diag diag;
    AUTO_FD int place =
        shipping->is_enabled ? open_file(shipping, SHIPPING_PLACE_FILE, O_RDONLY, &diag) : -1;

    if ((shipping->is_enabled && place < 0) || node_set_cursor(shipping->node, place, &diag) < 0)
        say("the exporter does not know how far Kafka has got: %s", diag.text);
}

void shipping_follow_config(struct shipping *shipping)
{
    bool is_enabled = shipping->node->config->kafka != NULL;

    shipping->owes_settings = true;
    if (is_enabled == shipping->is_enabled)
        return;

    shipping->is_enabled = is_enabled;
    shipping->state = SHIPPER_STARTING;
    shipping->said_count = 0;
    shipping->has_served = false;
    shipping->helper.backoff = 0;
    tell_exporter(shipping);

    helper_dismiss(&shipping->helper);
    event_add(shipping->tick, &(struct timeval){.tv_usec = TICK_MICROSECONDS});
    if (is_enabled)
        on_event(-1, 0, shipping);
}

void shipping_close(struct shipping *shipping)
{
    struct helper *helper = &shipping->helper;
    struct diag diag;

    if (shipping->is_enabled && helper_is_up(helper)) {
        helper->patience_ms = SHIPPER_FLUSH_MS + SHIPPER_FLUSH_MS / 2;

        if (helper_call(helper, &(struct message){MESSAGE_SHIPPER_FLUSH}, &diag) < 0)
            say("what Kafka lacks stays in the spool until the next start: %s", diag.text);
    }
    shipping_free(shipping);
}

const struct helper *shipping_helper(const struct shipping *shipping)
{
    return shipping->is_enabled ? &shipping->helper : NULL;
}

json_t *shipping_describe(const struct shipping *shipping)
{
    static const char *const words[] = {
        [SHIPPER_STARTING] = "starting", [SHIPPER_OK] = "ok", [SHIPPER_FAILING] = "failing"};
    const struct tally *counts = shipping->helper.tally;
    const char *error = shipping->error.text;

    if (!shipping->is_enabled)
        return NULL;
    return json_pack("{s:s, s:I, s:o*}", "state", words[shipping->state], "delivered",
                     (json_int_t)MIN(counts ? counts->kafka.delivered : 0, INT64_MAX), "last_error",
                     error[0] ? json_shown(error) : NULL);
}
