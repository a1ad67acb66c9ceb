/* Keeping approvals: in memory and on the shelf, counted, and within their bounds. */
#include <stdio.h>
#include <string.h>

#include "userspace/approvals/desk_state.h"
#include "userspace/base/clock.h"
#include "userspace/base/json.h"
#include "userspace/ipc/tally.h"

#define REMOVALS_PER_TURN 64

_Static_assert((int)PILE_APPROVALS == TALLY_APPROVALS && (int)PILE_REVIEWS == TALLY_REVIEWS,
               "`is_review` is the index in both");

struct docket *desk_find_docket(const struct desk *desk, const char *uid)
{
    struct docket *docket = NULL;

    HASH_FIND_STR(desk->dockets, uid, docket);
    return docket;
}

struct docket *desk_open_docket(struct desk *desk, const struct approval_owner *owner)
{
    struct docket *docket = desk_find_docket(desk, owner->uid);
    if (docket)
        return docket;

    json_auto_t *shown = json_shown(owner->creator);
    AUTO_FREE char *creator = shown ? strdup(json_string_value(shown)) : NULL;
    docket = creator ? calloc(1, sizeof(*docket)) : NULL;
    if (!docket)
        return NULL;

    snprintf(docket->uid, sizeof(docket->uid), "%s", owner->uid);
    snprintf(docket->name, sizeof(docket->name), "%s", owner->name);
    docket->creator = MOVE(creator);
    HASH_ADD_STR(desk->dockets, uid, docket);
    return docket;
}

static void close_docket(struct desk *desk, struct docket *docket)
{
    HASH_DELETE(hh, desk->dockets, docket);
    free(docket->creator);
    free(docket);
}

struct approval *desk_find(struct desk *desk, struct slice id)
{
    struct approval *approval = NULL;

    if (id.size == APPROVAL_ID_SIZE)
        HASH_FIND(hh, desk->approvals, id.data, id.size, approval);
    if (approval)
        desk_age(desk, approval, clock_wall_milliseconds());
    return approval;
}

/* `sign` is 1 or -1. */
static void weigh(struct desk *desk, const struct approval *approval, int64_t sign)
{
    bool is_pending = approval->standing.state == APPROVAL_PENDING;
    enum pile pile = is_pending ? (enum pile)approval->is_review : PILE_SETTLED;
    struct load *loads[] = {&desk->loads[pile], &approval->docket->loads[pile]};
    struct desk_tally *counts = &tally->agent.desk[approval->is_review];

    for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
        loads[i]->count += (uint64_t)sign;
        loads[i]->bytes += (uint64_t)sign * approval->size;
    }
    counts->pending = desk->loads[approval->is_review].count;
    counts->overdue += (uint64_t)sign * (is_pending && approval->standing.is_overdue);
    tally->agent.grants += (uint64_t)sign * (approval->standing.grant.state == GRANT_ACTIVE);
}

static void enlist(struct desk *desk, struct approval *approval)
{
    HASH_ADD(hh, desk->approvals, id, APPROVAL_ID_SIZE, approval);
    DL_APPEND(approval->docket->approvals, approval);
    weigh(desk, approval, 1);
}

static void unlist(struct desk *desk, struct approval *approval)
{
    struct docket *docket = approval->docket;

    while (approval->waiters)
        desk_drop_waiter(docket, approval->waiters->ticket);

    weigh(desk, approval, -1);
    HASH_DELETE(hh, desk->approvals, approval);
    DL_DELETE(docket->approvals, approval);
    approval_free(approval);
}

static int load_one(void *context, const char *id, struct slice value, struct diag *diag)
{
    json_auto_t *document = json_loadb(value.data ?: "", value.size, 0, NULL);
    struct desk *desk = context;
    struct approval_owner owner;

    AUTO(approval) struct approval *approval = approval_load(id, document, &owner);
    if (approval)
        approval->docket = desk_open_docket(desk, &owner);
    if (!approval || !approval->docket)
        return diag_fail(diag, -EINVAL,
                         "cannot read the approval %.64s in %s; move that file away to start "
                         "with no approvals, reviews or grants",
                         id, desk->shelf.database.path);

    enlist(desk, MOVE(approval));
    return 0;
}

int desk_load(struct desk *desk, struct diag *diag)
{
    return shelf_each(&desk->shelf, DRAWER_APPROVALS, load_one, desk, diag);
}

/* It takes no more than it leaves, so a sandbox that has asked for little always finds room. */
static bool is_within_share(uint64_t own, uint64_t all, uint64_t more, uint64_t limit)
{
    return own + all + more <= limit;
}

const char *desk_lacks_room(const struct desk *desk, const struct docket *docket, enum pile pile,
                            uint64_t size)
{
    const struct approval_settings *settings = desk_settings(desk);
    const struct load *own = &docket->loads[pile];
    const struct load *all = &desk->loads[pile];

    if (own->count >= settings->per_sandbox || own->bytes + size > DESK_MAX_SANDBOX_BYTES)
        return "this sandbox's queue is full";
    if (!is_within_share(own->count, all->count, 1, settings->per_node) ||
        !is_within_share(own->bytes, all->bytes, size, DESK_MAX_NODE_BYTES))
        return "this sandbox has its share of the node's queue";
    return NULL;
}

static char *write_document(const struct approval *approval, const struct standing *standing)
{
    const struct docket *docket = approval->docket;
    struct approval_owner owner = {docket->uid, docket->name, docket->creator};

    return json_text_new(approval_store(approval, standing, &owner));
}

int desk_file(struct desk *desk, struct approval *approval, struct slice values[DRAWER_POSTS],
              struct diag *diag)
{
    AUTO_FREE char *document = write_document(approval, &approval->standing);
    if (!document)
        return diag_error(diag, -ENOMEM, "cannot store an approval");

    values[DRAWER_APPROVALS] = slice_of(document);
    int err = shelf_set_approval(&desk->shelf, approval->id, values, diag);
    if (err < 0)
        return err;

    desk->has_told_trouble = false;
    enlist(desk, approval);
    tally->agent.desk[approval->is_review].asked++;
    return 0;
}

static int save(struct desk *desk, struct approval *approval, const struct standing *standing,
                struct diag *diag)
{
    AUTO_FREE char *document = write_document(approval, standing);
    if (!document)
        return diag_error(diag, -ENOMEM, "cannot store an approval");

    int err = shelf_put(&desk->shelf, DRAWER_APPROVALS, approval->id, slice_of(document), diag);
    approval->is_unsaved &= err < 0;
    return err;
}

void desk_set_processes(struct desk *desk, struct approval *approval, struct slice processes)
{
    const struct load *own = &approval->docket->loads[approval->is_review];
    const struct load *all = &desk->loads[approval->is_review];
    struct diag unused;

    if (own->bytes + processes.size > DESK_MAX_SANDBOX_BYTES ||
        !is_within_share(own->bytes, all->bytes, processes.size, DESK_MAX_NODE_BYTES) ||
        shelf_put(&desk->shelf, DRAWER_PROCESSES, approval->id, processes, &unused) < 0)
        return;

    weigh(desk, approval, -1);
    approval->size += processes.size;
    weigh(desk, approval, 1);
    approval->is_unsaved |= save(desk, approval, &approval->standing, &unused) < 0;
}

static void count_ending(const struct approval *approval, const struct standing *standing)
{
    static const enum petition_end ends[APPROVAL_STATE_COUNT] = {
        [APPROVAL_APPROVED] = TALLY_APPROVED,
        [APPROVAL_DENIED] = TALLY_DENIED,
        [APPROVAL_EXPIRED] = TALLY_EXPIRED,
        [APPROVAL_CANCELLED] = TALLY_WITHDRAWN,
    };
    struct desk_tally *counts = &tally->agent.desk[approval->is_review];

    counts->ended[ends[standing->state]]++;
    if (standing->decided > approval->created)
        histogram_observe(&counts->decisions,
                          (standing->decided - approval->created) * NANOSECONDS_PER_MILLISECOND);
}

static void apply(struct desk *desk, struct approval *approval, const struct standing *standing)
{
    if (approval->standing.state == APPROVAL_PENDING && standing->state != APPROVAL_PENDING)
        count_ending(approval, standing);

    weigh(desk, approval, -1);
    approval_set_standing(approval, standing);
    weigh(desk, approval, 1);
}

int desk_change(struct desk *desk, struct approval *approval, struct standing standing,
                struct diag *diag)
{
    standing.changed = clock_wall_milliseconds();

    int err = save(desk, approval, &standing, diag);
    if (err == 0)
        apply(desk, approval, &standing);
    return err;
}

void desk_force(struct desk *desk, struct approval *approval, struct standing standing)
{
    struct diag diag;

    standing.changed = clock_wall_milliseconds();
    if (save(desk, approval, &standing, &diag) < 0) {
        desk_tell_trouble(desk, &diag);
        approval->is_unsaved = true;
    }
    apply(desk, approval, &standing);
}

static bool forget(struct desk *desk, struct approval *approval)
{
    struct diag unused;

    if (shelf_set_approval(&desk->shelf, approval->id, NULL, &unused) < 0)
        return false;

    unlist(desk, approval);
    return true;
}

static void close_empty_dockets(struct desk *desk)
{
    for (struct docket *docket = desk->dockets, *next; docket; docket = next) {
        next = docket->hh.next;
        if (!docket->approvals)
            close_docket(desk, docket);
    }
}

void desk_tidy(struct desk *desk, uint64_t now)
{
    uint64_t oldest[TALLY_CLASS_COUNT] = {0};
    size_t writes = 0;
    struct diag unused;

    for (struct approval *each = desk->approvals, *next; each; each = next) {
        bool is_old = now >= each->standing.changed + desk_settings(desk)->keep &&
                      approval_is_history(each, now);

        next = each->hh.next;
        if (each->standing.state == APPROVAL_PENDING && !oldest[each->is_review])
            oldest[each->is_review] = each->created;

        if ((!is_old && !each->is_unsaved) || writes++ >= REMOVALS_PER_TURN)
            continue;
        if (is_old ? !forget(desk, each) : save(desk, each, &each->standing, &unused) < 0)
            writes = REMOVALS_PER_TURN;
    }

    for (size_t i = 0; i < TALLY_CLASS_COUNT; i++)
        tally->agent.desk[i].oldest_pending_ms = oldest[i];
    close_empty_dockets(desk);
}

static struct approval *find_oldest_history(const struct docket *docket, uint64_t now)
{
    struct approval *approval = docket->approvals;

    while (approval && !approval_is_history(approval, now))
        approval = approval->next;
    return approval;
}

/* NULL while what is settled is within its bounds. */
static struct approval *choose_surplus(const struct desk *desk, uint64_t now)
{
    bool is_by_count = desk->loads[PILE_SETTLED].count > desk_settings(desk)->per_node;
    struct approval *chosen = NULL;
    uint64_t most = 0;

    if (!is_by_count && desk->loads[PILE_SETTLED].bytes <= DESK_MAX_SETTLED_BYTES)
        return NULL;

    for (const struct docket *docket = desk->dockets; docket; docket = docket->hh.next) {
        const struct load *load = &docket->loads[PILE_SETTLED];
        uint64_t amount = is_by_count ? load->count : load->bytes;
        struct approval *oldest = amount > most ? find_oldest_history(docket, now) : NULL;

        if (oldest) {
            chosen = oldest;
            most = amount;
        }
    }
    return chosen;
}

void desk_prune(struct desk *desk, uint64_t now)
{
    for (size_t i = 0; i < REMOVALS_PER_TURN; i++) {
        struct approval *surplus = choose_surplus(desk, now);

        if (!surplus || !forget(desk, surplus))
            return;
    }
}

void desk_clear(struct desk *desk)
{
    struct diag unused;

    while (desk->approvals) {
        struct approval *first = desk->approvals;
        int ignored = first->is_unsaved ? save(desk, first, &first->standing, &unused) : 0;

        (void)ignored;
        unlist(desk, first);
    }
    close_empty_dockets(desk);
}
