#include "userspace/keeper/keeper.h"

#include <string.h>
#include <sys/socket.h>

#include "userspace/policy/words.h"

#define CHECK_PATIENCE_SECONDS 20
#define FAREWELL_PATIENCE_SECONDS 3

static struct ward *find_ward(const struct keeper *keeper, uint32_t id)
{
    struct ward *ward = NULL;

    HASH_FIND(hh, keeper->wards, &id, sizeof(id), ward);
    return ward;
}

static void end_check(struct keeper *keeper, const char *cause)
{
    struct check *check = &keeper->check;
    struct diag diag = {""};

    if (cause) {
        const struct credential *credential = check->ward->pledges[check->next].credential;

        diag_set(&diag, "credential %s, from %s:%s: %s", credential->name,
                 source_words[credential->source], credential->location, cause);
    }

    check->ward = NULL;
    event_del(check->deadline);

    /* If the agent has gone, its channel says so next. */
    int ignored = call_reply(keeper->control, cause ? -EINVAL : 0, &diag, SLICE(""));
    (void)ignored;
}

static void continue_check(struct keeper *keeper)
{
    struct check *check = &keeper->check;
    size_t count = check->ward->charter->policy->credential_count;

    while (check->next < count && !check->ward->pledges[check->next].is_kept)
        check->next++;

    if (check->next == count)
        end_check(keeper, NULL);
    else
        pledge_want(&check->ward->pledges[check->next]);
}

static void on_check_deadline(evutil_socket_t unused, short what, void *context)
{
    end_check(context, "its source did not answer in time");
}

static void on_answer(void *context, const struct ward *ward, const struct credential *credential,
                      const struct lending *lending)
{
    struct keeper *keeper = context;
    struct check *check = &keeper->check;
    struct event *worker = keeper->workers[ward->worker];
    struct message answer = {
        .type = MESSAGE_LENDING_ANSWER,
        .sandbox = ward->id,
        .parts[LENDING_CREDENTIAL] = slice_of(credential->name),
        .parts[LENDING_POLICY_HASH] = slice_of(ward->charter->policy->hash),
        .parts[LENDING_VALUE] = lending->value,
        .parts[LENDING_TERM] = SLICE_OF_OBJECT(lending->term),
        .parts[LENDING_CAUSE] = slice_of(lending->cause),
    };

    /* A worker that has no room asks again. */
    int ignored = worker ? message_send(event_get_fd(worker), &answer, MSG_DONTWAIT) : 0;
    (void)ignored;

    if (check->ward != ward || ward->pledges[check->next].credential != credential)
        return;

    if (lending->cause) {
        end_check(keeper, lending->cause);
    } else {
        check->next++;
        continue_check(keeper);
    }
}

static void close_worker(struct event **worker)
{
    if (!*worker)
        return;

    int channel = event_get_fd(*worker);
    event_free(MOVE(*worker));
    close(channel);
}

/* A want that matches nothing here gets no answer: the agent may be about to say what it is. */
static void take_want(struct keeper *keeper, int channel, const struct message *want)
{
    struct ward *ward = find_ward(keeper, want->sandbox);
    struct event *worker = ward ? keeper->workers[ward->worker] : NULL;

    if (want->type != MESSAGE_LENDING_WANT || !worker || event_get_fd(worker) != channel ||
        !slice_equal(want->parts[LENDING_POLICY_HASH], slice_of(ward->charter->policy->hash)))
        return;

    struct pledge *pledge = ward_find(ward, want->parts[LENDING_CREDENTIAL]);
    if (pledge)
        pledge_want(pledge);
}

static void on_worker(evutil_socket_t channel, short what, void *context)
{
    static struct message_storage storage;
    struct keeper *keeper = context;
    AUTO_MESSAGE struct message want = {0};

    int err = message_receive(channel, &want, &storage, MSG_DONTWAIT);
    if (err == 0)
        take_want(keeper, channel, &want);

    for (size_t i = 0; err == -EPIPE && i < CONFIG_MAX_WORKERS; i++) {
        if (keeper->workers[i] && event_get_fd(keeper->workers[i]) == channel)
            close_worker(&keeper->workers[i]);
    }
}

static int call_worker(struct keeper *keeper, struct message *call, struct diag *diag)
{
    if (call->fd_count != 1 || call->number < 0 || call->number >= CONFIG_MAX_WORKERS)
        return diag_fail(diag, -EINVAL, "the keeper needs a worker's number and channel");

    struct event **worker = &keeper->workers[call->number];
    close_worker(worker);
    *worker = event_new(keeper->depot.base, call->fds[0], EV_READ | EV_PERSIST, on_worker, keeper);
    if (*worker)
        call->fds[0] = -1;
    if (!*worker || event_add(*worker, NULL) < 0)
        return diag_error(diag, -ENOMEM, "the keeper cannot listen to the proxy");
    return 0;
}

static int call_settings(struct keeper *keeper, struct message *call, struct diag *diag)
{
    struct edition *edition = NULL;
    struct upstream_proxy upstream;

    if (call->fd_count != KEEPER_FD_COUNT ||
        !message_read_struct(call, KEEPER_SETTINGS_UPSTREAM, &upstream, sizeof(upstream)))
        return diag_fail(diag, -EINVAL, "the keeper's settings are not whole");

    int err = courier_configure(keeper->depot.courier, MOVE_FD(call->fds[KEEPER_FD_ROOTS]),
                                &upstream, call->parts[KEEPER_SETTINGS_LOGIN]);
    if (err < 0)
        return diag_error(diag, err, "the keeper cannot take the node's roots");

    err = edition_new(call, &edition, diag);
    if (err < 0)
        return err;

    vault_session_drop(MOVE(keeper->vault));
    edition_drop(keeper->wardship.edition);
    keeper->wardship.edition = edition;
    if (edition->keyring->vault.address)
        keeper->vault = vault_session_open(&keeper->depot, edition);

    for (struct ward *ward = keeper->wards; ward; ward = ward->hh.next)
        ward_review(ward);
    return 0;
}

static void remove_ward(struct keeper *keeper, struct ward *ward)
{
    if (!ward)
        return;

    HASH_DEL(keeper->wards, ward);
    ward_free(ward);
}

static int call_add(struct keeper *keeper, const struct message *call, struct diag *diag)
{
    struct ward *earlier = find_ward(keeper, call->sandbox);
    struct ward *ward = NULL;

    if (!keeper->wardship.edition || call->number < 0 || call->number >= CONFIG_MAX_WORKERS)
        return diag_fail(diag, -EINVAL, "the keeper needs its settings and the sandbox's worker");

    int err = ward_new(&keeper->wardship, call, &ward, diag);
    if (err == 0 && earlier)
        ward_inherit(ward, earlier);

    /* Even after a failure: the earlier policy is no longer in force. */
    remove_ward(keeper, earlier);
    if (err == 0)
        HASH_ADD(hh, keeper->wards, id, sizeof(ward->id), ward);
    return err;
}

static int call_check(struct keeper *keeper, struct ward *ward)
{
    if (!ward)
        return 0;

    keeper->check.ward = ward;
    keeper->check.next = 0;
    event_add(keeper->check.deadline, &(struct timeval){CHECK_PATIENCE_SECONDS});
    continue_check(keeper);
    return -EINPROGRESS;
}

static void list_troubles(const struct ward *ward, struct buffer *out)
{
    for (size_t i = 0; ward && i < ward->charter->policy->credential_count; i++) {
        const char *trouble = pledge_trouble(&ward->pledges[i]);

        if (trouble)
            buffer_format(out, "%s%c%.*s%c", ward->pledges[i].credential->name, '\0',
                          LENDING_CAUSE_SIZE, trouble, '\0');
    }

    size_t rest = KEEPER_TROUBLES_SIZE - out->size;
    char *padding = buffer_reserve(out, rest);
    if (padding) {
        memset(padding, 0, rest);
        buffer_commit(out, rest);
    }
}

int keeper_answer(struct keeper *keeper, struct message *call, struct buffer *result,
                  struct diag *diag)
{
    /* Replies go in order. */
    if (keeper->check.ward)
        end_check(keeper, "the agent did not wait for it");

    switch (call->type) {
    case MESSAGE_KEEPER_SETTINGS:
        return call_settings(keeper, call, diag);
    case MESSAGE_KEEPER_WORKER:
        return call_worker(keeper, call, diag);
    case MESSAGE_KEEPER_DESK:
        if (call->fd_count != 1 ||
            postman_connect(&keeper->postman, keeper->depot.base, MOVE_FD(call->fds[0])) < 0)
            return diag_fail(diag, -EINVAL, "the keeper cannot take its channel to the desk");
        return 0;
    case MESSAGE_KEEPER_ADD:
        return call_add(keeper, call, diag);
    case MESSAGE_KEEPER_CHECK:
        return call_check(keeper, find_ward(keeper, call->sandbox));
    case MESSAGE_KEEPER_TROUBLES:
        list_troubles(find_ward(keeper, call->sandbox), result);
        return 0;
    case MESSAGE_KEEPER_REMOVE:
        remove_ward(keeper, find_ward(keeper, call->sandbox));
        return 0;
    default:
        return diag_fail(diag, -ENOSYS, "the keeper has no call %u", call->type);
    }
}

struct keeper *keeper_new(struct event_base *base, int control)
{
    struct courier *courier = courier_new(base);
    struct keeper *keeper = courier ? calloc(1, sizeof(*keeper)) : NULL;
    struct event *deadline = keeper ? evtimer_new(base, on_check_deadline, keeper) : NULL;

    if (!deadline) {
        if (courier)
            courier_free(courier);
        free(keeper);
        return NULL;
    }

    *keeper = (struct keeper){
        .control = control,
        .depot = {base, courier},
        .wardship = {&keeper->depot, .answer = on_answer, .context = keeper},
        .check = {.deadline = deadline},
        .postman = {courier},
    };
    return keeper;
}

static void on_impatience(evutil_socket_t unused, short what, void *context)
{
    *(bool *)context = true;
}

static void await_duties(struct depot *depot)
{
    bool is_late = false;

    struct event *timer = evtimer_new(depot->base, on_impatience, &is_late);
    if (!timer)
        return;

    event_add(timer, &(struct timeval){FAREWELL_PATIENCE_SECONDS});
    while (depot->duties > 0 && !is_late && event_base_loop(depot->base, EVLOOP_ONCE) == 0)
        continue;
    event_free(timer);
}

void keeper_free(struct keeper *keeper)
{
    keeper->depot.is_closing = true;
    event_free(keeper->check.deadline);
    postman_disconnect(&keeper->postman);
    for (size_t i = 0; i < CONFIG_MAX_WORKERS; i++)
        close_worker(&keeper->workers[i]);

    while (keeper->wards)
        remove_ward(keeper, keeper->wards);
    vault_session_drop(keeper->vault);
    depot_drop_lasting(&keeper->depot);

    await_duties(&keeper->depot);
    courier_free(keeper->depot.courier);
    edition_drop(keeper->wardship.edition);
    free(keeper);
}
