#include "userspace/agent/interface_watch.h"

#include <linux/net_namespace.h>
#include <linux/pkt_sched.h>
#include <string.h>

#include "userspace/agent/datapath.h"
#include "userspace/agent/interface_site.h"
#include "userspace/agent/netlink.h"
#include "userspace/agent/uplink.h"
#include "userspace/base/text.h"

#define WATCH_BUFFER_SIZE (4 * 1024 * 1024)
#define MESSAGES_A_DRAIN 64

struct news {
    struct gateway *gateway;
    const struct interface_watcher *watcher;
    bool has_addresses;
};

/* In the gateway, it hears each namespace that has an id there: those with an uplink. */
static int open_listener(void *context)
{
    static const int groups[] = {RTNLGRP_LINK, RTNLGRP_TC, RTNLGRP_NSID, RTNLGRP_IPV4_ROUTE,
                                 RTNLGRP_IPV6_ROUTE};
    struct sockaddr_nl own = {.nl_family = AF_NETLINK};
    int size = WATCH_BUFFER_SIZE;
    int on = 1;

    AUTO_FD int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || bind(fd, (struct sockaddr *)&own, sizeof(own)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)) < 0 ||
        setsockopt(fd, SOL_NETLINK, NETLINK_LISTEN_ALL_NSID, &on, sizeof(on)) < 0)
        return -errno;

    for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
        if (setsockopt(fd, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &groups[i], sizeof(int)) < 0)
            return -errno;
    return MOVE_FD(fd);
}

int interface_watch_open(struct gateway *gateway, struct diag *diag)
{
    if (gateway->watch < 0)
        gateway->watch = netns_call(&gateway->netns, open_listener, NULL);
    return gateway->watch < 0 ? diag_error(diag, gateway->watch, "cannot watch the interfaces")
                              : gateway->watch;
}

/* A callback may free any berth, and the uplink with the last. */
static void tell_of_all(const struct news *news, const struct uplink *uplink,
                        void (*tell)(void *context, uint32_t sandbox))
{
    size_t count = 0;

    AUTO_FREE uint32_t *sandboxes = calloc(HASH_COUNT(uplink->berths) + 1, sizeof(*sandboxes));
    if (!sandboxes) {
        news->watcher->on_lost(news->watcher->context);
        return;
    }

    for (const struct berth *berth = uplink->berths; berth; berth = berth->hh.next)
        sandboxes[count++] = berth->sandbox;
    for (size_t i = 0; i < count; i++)
        tell(news->watcher->context, sandboxes[i]);
}

static bool is_present(const struct news *news, const struct uplink *uplink, int index)
{
    struct link link = {&news->gateway->netns, .index = index};
    struct link_facts facts;

    return link_describe_in(&link, uplink->netns_id, &facts) == 0;
}

static void hear_of_change(const struct news *news, struct uplink *uplink, int index)
{
    const struct berth *berth = uplink_find_berth(uplink, (uint32_t)index);

    /* Checking any of its sandboxes' interfaces mends an uplink. */
    if (index == uplink->outer) {
        uplink->is_suspect = true;
        berth = uplink->berths;
        if (berth && berth->sandbox == CANARY_ID)
            berth = berth->hh.next;
    }

    /* A link goes down before it moves, and must not be forgotten before news of where it went. */
    if (berth && (index == uplink->outer || is_present(news, uplink, index)))
        news->watcher->on_changed(news->watcher->context, berth->sandbox);
}

/* A move takes a link down and strips its qdiscs. No row names it there, so the programs close it.
 */
static int close_after_move(const struct gateway *gateway, const struct uplink *uplink, int id,
                            int index)
{
    AUTO_NETNS struct netns source = NETNS_NONE;
    AUTO_SITE struct site site = SITE_NONE;
    struct tc_placement placement = {0};
    struct tc_programs programs;
    struct diag unused;

    int err = uplink->path ? netns_reopen(&source, uplink->path, uplink->inode, uplink->cookie) : 0;
    if (err == 0)
        err = netns_open_by_id(&site.opened, uplink->path ? &source : gateway->edge, id);

    site.link = (struct link){&site.opened, .index = index};
    err = err ?: site_survey(&site) ?: site_choose_programs(gateway->programs, &programs);
    if (err < 0 || tc_find_ours(&site.survey, TC_INGRESS))
        return err;
    return tc_place(&site.link, &site.survey, &programs, &placement, &unused);
}

static void hear_of_removal(const struct news *news, struct uplink *uplink,
                            const struct nlmsghdr *message)
{
    const struct ifinfomsg *info = mnl_nlmsg_get_payload(message);
    const struct berth *berth = uplink_find_berth(uplink, (uint32_t)info->ifi_index);

    /* The news may be of an earlier link with the same index. */
    if (!berth || is_present(news, uplink, info->ifi_index)) {
        hear_of_change(news, uplink, info->ifi_index);
        return;
    }

    int id =
        (int)netlink_number(netlink_find(message, sizeof(*info), IFLA_NEW_NETNSID), NETNS_NO_ID);
    int index = (int)netlink_number(netlink_find(message, sizeof(*info), IFLA_NEW_IFINDEX), 0);
    int err = id == NETNS_NO_ID || !index ? 0 : close_after_move(news->gateway, uplink, id, index);
    if (err < 0 && err != -ENODEV)
        say("%s was moved to another namespace, and could not be closed there: %s",
            netlink_text(netlink_find(message, sizeof(*info), IFLA_IFNAME)), strerror(-err));

    news->watcher->on_gone(news->watcher->context, berth->sandbox);
}

static void hear_from_gateway(const struct news *news, const struct nlmsghdr *message)
{
    if (message->nlmsg_type != RTM_DELNSID)
        return;

    const struct nlattr *id = netlink_find(message, sizeof(struct rtgenmsg), NETNSA_NSID);
    const struct uplink *uplink =
        uplink_find_by_id(news->gateway, (int)netlink_number(id, NETNS_NO_ID));
    if (uplink)
        tell_of_all(news, uplink, news->watcher->on_gone);
}

/* Every attach and adoption would otherwise be followed by two inspections. */
static bool is_own_placement(const struct gateway *gateway, const struct nlmsghdr *message)
{
    const struct tcmsg *filter = mnl_nlmsg_get_payload(message);
    enum tc_side side = TC_H_MIN(filter->tcm_parent) == TC_H_MIN_INGRESS ? TC_INGRESS : TC_EGRESS;
    struct tc_programs programs;

    return site_choose_programs(gateway->programs, &programs) == 0 &&
           clsact_read_placement(message) == programs.ids[side];
}

static void hear(struct news *news, int netns_id, const struct nlmsghdr *message)
{
    struct uplink *uplink = uplink_find_by_id(news->gateway, netns_id);
    const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
    const struct tcmsg *filter = mnl_nlmsg_get_payload(message);

    if (netns_id == NETNS_NO_ID)
        hear_from_gateway(news, message);
    if (!uplink)
        return;

    switch (message->nlmsg_type) {
    case RTM_NEWROUTE:
    case RTM_DELROUTE:
        /* News of an address comes before its route is there to read, and a range has none. */
        news->has_addresses |=
            uplink_is_edges(uplink) && datapath_read_own_range(message, &(struct address_range){0});
        break;
    case RTM_NEWLINK:
        if (link->ifi_family == AF_UNSPEC)
            hear_of_change(news, uplink, link->ifi_index);
        break;
    case RTM_DELLINK:
        /* A bridge uses the same message, in its own family, for a port that leaves. */
        if (link->ifi_family == AF_UNSPEC)
            hear_of_removal(news, uplink, message);
        break;
    case RTM_NEWTFILTER:
        if (!is_own_placement(news->gateway, message))
            hear_of_change(news, uplink, filter->tcm_ifindex);
        break;
    case RTM_DELQDISC:
    case RTM_DELTFILTER:
        hear_of_change(news, uplink, filter->tcm_ifindex);
        break;
    default:
        break;
    }
}

static void lose(const struct news *news)
{
    for (struct uplink *uplink = news->gateway->uplinks; uplink; uplink = uplink->hh.next)
        uplink->is_suspect = true;

    news->watcher->on_addresses(news->watcher->context);
    news->watcher->on_lost(news->watcher->context);
}

/* False when there is no more. */
static bool receive(struct news *news)
{
    _Alignas(struct nlmsghdr) char bytes[NETLINK_BUFFER_SIZE];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct sockaddr_nl sender;
    struct iovec room = {bytes, sizeof(bytes)};
    struct msghdr envelope = {&sender, sizeof(sender), &room, 1, control, sizeof(control)};
    int netns_id = NETNS_NO_ID;

    int size = (int)recvmsg(news->gateway->watch, &envelope, 0);
    if (size < 0 ? errno == ENOBUFS : envelope.msg_flags & MSG_TRUNC) {
        lose(news);
        return true;
    }
    if (size < 0 || sender.nl_pid != 0)
        return size >= 0;

    const struct cmsghdr *note = CMSG_FIRSTHDR(&envelope);
    if (note && note->cmsg_type == NETLINK_LISTEN_ALL_NSID)
        memcpy(&netns_id, CMSG_DATA(note), sizeof(netns_id));

    for (const struct nlmsghdr *message = (void *)bytes; mnl_nlmsg_ok(message, size);
         message = mnl_nlmsg_next(message, &size))
        hear(news, netns_id, message);
    return true;
}

void interface_watch_drain(struct gateway *gateway, const struct interface_watcher *watcher)
{
    struct news news = {gateway, watcher};

    for (int count = 0; count < MESSAGES_A_DRAIN && receive(&news);)
        count++;
    if (news.has_addresses)
        watcher->on_addresses(watcher->context);
}
