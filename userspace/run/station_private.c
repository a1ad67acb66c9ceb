#include <sys/epoll.h>

#include "userspace/agent/custody.h"
#include "userspace/agent/lease.h"
#include "userspace/base/file.h"
#include "userspace/policy/rule_walk.h"
#include "userspace/run/desk_door.h"
#include "userspace/run/station.h"

struct private_station {
    struct station station;
    struct station_needs needs;

    /*
     * The host-side links live here, not in the node's namespace. The node's network is then
     * untouched, and the kernel removes every link however the run ends.
     */
    struct netns edge;
    struct node node;

    /* Only if the policy asks for people. */
    struct desk *desk;
    struct desk_door *door;
    int all_news;
};

static struct node *node_of(struct station *station)
{
    return &((struct private_station *)station)->node;
}

static int open_desk(struct private_station *self, const char *state_dir, struct diag *diag)
{
    struct desk_setup setup = {&self->node, NULL, summons_hear, self->needs.summons};
    const char *uid = self->station.plan->sandbox.uid;

    int err = desk_open(&setup, &self->desk, diag)
                  ?: desk_door_open(self->desk, state_dir, uid, &self->door, diag);
    if (err < 0)
        return err;

    const int sources[] = {self->node.news, desk_news(self->desk), desk_door_news(self->door)};
    self->station.news = self->all_news = epoll_create1(EPOLL_CLOEXEC);
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
        if (epoll_ctl(self->all_news, EPOLL_CTL_ADD, sources[i], &(struct epoll_event){EPOLLIN}) <
            0)
            return diag_errno(diag, "cannot watch the desk");
    }
    return 0;
}

/* The helpers start first, and get ready while this process loads the programs. */
static int prepare(struct station *station, struct diag *diag)
{
    struct private_station *self = (struct private_station *)station;
    struct plan *plan = station->plan;
    struct node_settings settings = {&self->edge,
                                     1,
                                     buffer_slice(&plan->roots),
                                     self->needs.audit,
                                     plan->config,
                                     plan->keyring,
                                     buffer_slice(&plan->fence),
                                     state_dir_choose(plan->options->state_dir)};
    struct fd_path inside = fd_path(self->needs.inside->fd);
    struct interface_request request = {.provide = inside.text};

    settings.has_desk = policy_has_tier(plan->sandbox.policy, TIER_APPROVE) ||
                        policy_has_tier(plan->sandbox.policy, TIER_REVIEW);

    int err = node_start_helpers(&self->node, 1, diag);
    station->news = self->node.news;
    if (err == 0)
        err = netns_create(&self->edge, diag);
    if (err == 0)
        err = node_open(&self->node, &settings, diag);
    if (err == 0 && settings.has_desk)
        err = open_desk(self, settings.state_dir, diag);
    return err ?: interface_find(&self->node.gateway, &request, &plan->sandbox.interface, diag);
}

static int serve(struct station *station, struct diag *diag)
{
    struct private_station *self = (struct private_station *)station;

    if (self->door) {
        desk_serve(self->desk);
        desk_door_serve(self->door);
    }
    return node_serve(&self->node, diag);
}

static int attach(struct station *station, struct diag *diag)
{
    struct node *node = node_of(station);
    struct plan *plan = station->plan;
    struct sandbox *sandbox = &plan->sandbox;

    sandbox->cgroup = plan->cgroup.fd;
    sandbox->cgroup_id = plan->cgroup.id;

    int err = node_enrol(node, sandbox, diag);
    if (err == 0)
        err = node_guard(node, sandbox, diag);
    if (err == 0)
        err = node_attach(node, sandbox, diag);
    if (err == 0)
        err = custody_check(node, sandbox, diag);
    if (err == 0)
        err = interface_start(&node->gateway, &sandbox->interface, diag);
    if (err < 0)
        return err;

    node_note_waivers(node, sandbox);
    return serve(station, diag);
}

static void cut_off(struct station *station)
{
    node_cut_off(node_of(station), &station->plan->sandbox);
}

static void note_limit(struct station *station, enum limit limit, uint64_t time,
                       const char *consequence)
{
    node_note_limit(node_of(station), &station->plan->sandbox, limit, time, consequence);
}

static void unwatch(struct station *station)
{
    node_unwatch(node_of(station), &station->plan->sandbox);
}

static int detach(struct station *station, struct sandbox_ending *ending,
                  struct sandbox_summary *summary, struct diag *diag)
{
    struct node *node = node_of(station);
    struct sandbox *sandbox = &station->plan->sandbox;

    if (!sandbox->id)
        return 0;

    ending->has_bytes = interface_count_bytes(&node->gateway, &sandbox->interface,
                                              &ending->bytes_sent, &ending->bytes_received) == 0;
    return node_detach(node, sandbox, ending, NULL, summary, diag);
}

static void close_station(struct station *station)
{
    struct private_station *self = (struct private_station *)station;

    if (self->door)
        desk_door_close(self->door);
    if (self->desk)
        desk_close(self->desk);
    fd_close(&self->all_news);
    node_close(&self->node);
    netns_close(&self->edge);
    free(self);
}

static const struct station_kind private_kind = {prepare,    attach,  serve,  cut_off,
                                                 note_limit, unwatch, detach, close_station};

struct station *station_private_new(const struct station_needs *needs)
{
    struct private_station *self = calloc(1, sizeof(*self));
    if (!self)
        return NULL;

    self->station = (struct station){&private_kind, needs->plan, -1};
    self->needs = *needs;
    self->edge = NETNS_NONE;
    self->all_news = -1;
    node_init(&self->node, report_notice, needs->report);
    return &self->station;
}
