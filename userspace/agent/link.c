#include "userspace/agent/link.h"

#include <bpf/libbpf.h>
#include <net/if.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>

#define NETLINK_BUFFER_SIZE 8192
#define RUNNING_POLL_NANOSECONDS 200000
#define RUNNING_POLLS 25000

struct request {
    _Alignas(struct nlmsghdr) char bytes[NETLINK_BUFFER_SIZE];
    struct nlmsghdr *header;
};

/* Returns the zeroed header of the message's family. */
static void *request_begin(struct request *request, uint16_t type, uint16_t flags, size_t size)
{
    request->header = mnl_nlmsg_put_header(request->bytes);
    request->header->nlmsg_type = type;
    request->header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    return mnl_nlmsg_put_extra_header(request->header, size);
}

static int request_send(const struct link *link, struct request *request, mnl_cb_t on_reply,
                        void *context)
{
    struct mnl_socket *socket = link->netns->netlink;
    int state = MNL_CB_OK;

    if (mnl_socket_sendto(socket, request->header, request->header->nlmsg_len) < 0)
        return -errno;

    while (state == MNL_CB_OK) {
        ssize_t size = mnl_socket_recvfrom(socket, request->bytes, sizeof(request->bytes));

        state = size < 0 ? MNL_CB_ERROR : mnl_cb_run(request->bytes, size, 0, 0, on_reply, context);
    }
    return state == MNL_CB_ERROR ? -errno : 0;
}

static int copy_info(const struct nlmsghdr *reply, void *info)
{
    *(struct ifinfomsg *)info = *(const struct ifinfomsg *)mnl_nlmsg_get_payload(reply);
    return MNL_CB_OK;
}

static int link_query(const struct link *link, struct ifinfomsg *info)
{
    struct request request;

    request_begin(&request, RTM_GETLINK, 0, sizeof(*info));
    mnl_attr_put_strz(request.header, IFLA_IFNAME, link->name);
    return request_send(link, &request, copy_info, info);
}

static void describe_end(struct nlmsghdr *header, struct ifinfomsg *info, const struct link *link)
{
    info->ifi_flags = IFF_NOARP;
    info->ifi_change = IFF_NOARP;
    mnl_attr_put_strz(header, IFLA_IFNAME, link->name);
    mnl_attr_put_u32(header, IFLA_NUM_TX_QUEUES, 1);
    mnl_attr_put_u32(header, IFLA_NUM_RX_QUEUES, 1);
}

/* Without a link-local address, the kernel solicits no routers. */
static int link_settle(struct link *link)
{
    struct ifinfomsg found = {0};
    int err = link_query(link, &found);
    if (err < 0)
        return err;
    link->index = found.ifi_index;

    struct request request;
    struct ifinfomsg *info = request_begin(&request, RTM_SETLINK, 0, sizeof(*info));
    info->ifi_index = link->index;

    struct nlattr *families = mnl_attr_nest_start(request.header, IFLA_AF_SPEC);
    struct nlattr *ipv6 = mnl_attr_nest_start(request.header, AF_INET6);
    mnl_attr_put_u8(request.header, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    mnl_attr_nest_end(request.header, ipv6);
    mnl_attr_nest_end(request.header, families);
    return request_send(link, &request, NULL, NULL);
}

int link_add_pair(struct link *near, struct link *far)
{
    struct request request;
    struct ifinfomsg *info =
        request_begin(&request, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, sizeof(*info));
    struct nlmsghdr *header = request.header;
    describe_end(header, info, near);

    struct nlattr *kind = mnl_attr_nest_start(header, IFLA_LINKINFO);
    mnl_attr_put_strz(header, IFLA_INFO_KIND, "veth");
    struct nlattr *data = mnl_attr_nest_start(header, IFLA_INFO_DATA);
    struct nlattr *peer = mnl_attr_nest_start(header, VETH_INFO_PEER);
    describe_end(header, mnl_nlmsg_put_extra_header(header, sizeof(*info)), far);
    mnl_attr_put_u32(header, IFLA_NET_NS_FD, (uint32_t)far->netns->fd);
    mnl_attr_nest_end(header, peer);
    mnl_attr_nest_end(header, data);
    mnl_attr_nest_end(header, kind);

    int err = request_send(near, &request, NULL, NULL);
    if (err == 0)
        err = link_settle(near);
    return err < 0 ? err : link_settle(far);
}

int link_set_up(const struct link *link)
{
    struct request request;
    struct ifinfomsg *info = request_begin(&request, RTM_SETLINK, 0, sizeof(*info));

    info->ifi_index = link->index;
    info->ifi_flags = IFF_UP;
    info->ifi_change = IFF_UP;
    return request_send(link, &request, NULL, NULL);
}

int link_await_running(const struct link *link)
{
    for (int polls = 0; polls < RUNNING_POLLS; polls++) {
        struct ifinfomsg info = {0};
        int err = link_query(link, &info);

        if (err < 0 || (info.ifi_flags & IFF_RUNNING))
            return err;
        nanosleep(&(struct timespec){.tv_nsec = RUNNING_POLL_NANOSECONDS}, NULL);
    }
    return -ETIMEDOUT;
}

static int copy_counters(const struct nlattr *attribute, void *counters)
{
    if (mnl_attr_get_type(attribute) == IFLA_STATS_LINK_64)
        memcpy(counters, mnl_attr_get_payload(attribute),
               MIN(mnl_attr_get_payload_len(attribute), sizeof(struct rtnl_link_stats64)));
    return MNL_CB_OK;
}

static int find_counters(const struct nlmsghdr *reply, void *counters)
{
    return mnl_attr_parse(reply, sizeof(struct if_stats_msg), copy_counters, counters);
}

int link_count_bytes(const struct link *link, uint64_t *received, uint64_t *sent)
{
    struct rtnl_link_stats64 counters = {0};
    struct request request;
    struct if_stats_msg *query = request_begin(&request, RTM_GETSTATS, 0, sizeof(*query));

    query->ifindex = (uint32_t)link->index;
    query->filter_mask = IFLA_STATS_FILTER_BIT(IFLA_STATS_LINK_64);
    int err = request_send(link, &request, find_counters, &counters);

    *received = counters.rx_bytes;
    *sent = counters.tx_bytes;
    return err;
}

static void put_range(struct request *request, uint16_t type, const struct address_range *range,
                      uint8_t *family, uint8_t *prefix)
{
    bool v4 = address_is_v4(&range->first);

    *family = v4 ? AF_INET : AF_INET6;
    *prefix = (uint8_t)(range->prefix - (v4 ? ADDRESS_MAPPED_BITS : 0));
    if (v4)
        mnl_attr_put_u32(request->header, type, range->first.words[3]);
    else
        mnl_attr_put(request->header, type, sizeof(range->first), &range->first);
}

int link_add_address(const struct link *link, const struct address_range *address)
{
    struct request request;
    struct ifaddrmsg *info =
        request_begin(&request, RTM_NEWADDR, NLM_F_CREATE | NLM_F_EXCL, sizeof(*info));

    info->ifa_index = (uint32_t)link->index;
    info->ifa_flags = IFA_F_NODAD;
    put_range(&request, IFA_LOCAL, address, &info->ifa_family, &info->ifa_prefixlen);
    return request_send(link, &request, NULL, NULL);
}

int link_add_route(const struct link *link, const struct address_range *destination, uint8_t table,
                   uint8_t type)
{
    struct request request;
    struct rtmsg *route =
        request_begin(&request, RTM_NEWROUTE, NLM_F_CREATE | NLM_F_EXCL, sizeof(*route));

    route->rtm_table = table;
    route->rtm_type = type;
    route->rtm_protocol = RTPROT_STATIC;
    route->rtm_scope = type == RTN_LOCAL ? RT_SCOPE_HOST : RT_SCOPE_LINK;
    put_range(&request, RTA_DST, destination, &route->rtm_family, &route->rtm_dst_len);
    mnl_attr_put_u32(request.header, RTA_OIF, (uint32_t)link->index);
    return request_send(link, &request, NULL, NULL);
}

struct attachment {
    int index;
    int ingress;
    int egress;
};

static int attach_one(struct bpf_tc_hook *hook, enum bpf_tc_attach_point point, int program)
{
    LIBBPF_OPTS(bpf_tc_opts, options, .prog_fd = program, .priority = 1, .handle = 1);

    hook->attach_point = point;
    return program < 0 ? 0 : bpf_tc_attach(hook, &options);
}

static int attach_here(void *context)
{
    const struct attachment *attachment = context;
    LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = attachment->index, .attach_point = BPF_TC_INGRESS);

    int err = bpf_tc_hook_create(&hook);
    if (err == 0)
        err = attach_one(&hook, BPF_TC_INGRESS, attachment->ingress);
    return err < 0 ? err : attach_one(&hook, BPF_TC_EGRESS, attachment->egress);
}

int link_attach_programs(const struct link *link, int ingress, int egress)
{
    struct attachment attachment = {link->index, ingress, egress};

    return netns_call(link->netns, attach_here, &attachment);
}
