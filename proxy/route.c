#include "proxy/route.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <string.h>

#define ROUTE_MESSAGE_SIZE 4096

struct routes {
    struct mnl_socket *socket;
    uint32_t sequence;
};

union route_message {
    struct nlmsghdr header;
    char bytes[ROUTE_MESSAGE_SIZE];
};

DEFINE_AUTO(routes, struct routes *, routes_close)

struct routes *routes_open(void)
{
    AUTO(routes) struct routes *routes = calloc(1, sizeof(*routes));
    if (!routes)
        return NULL;

    /* The kernel has answered by the time the request is sent, so there is never cause to wait. */
    routes->socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (!routes->socket || mnl_socket_bind(routes->socket, 0, MNL_SOCKET_AUTOPID) < 0)
        return NULL;

    return MOVE(routes);
}

void routes_close(struct routes *routes)
{
    int saved = errno;

    if (routes && routes->socket)
        mnl_socket_close(routes->socket);
    free(routes);
    errno = saved;
}

static bool send_request(struct routes *routes, const struct address *address)
{
    union route_message message = {0};
    bool is_v4 = address_is_v4(address);
    size_t size = is_v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);

    struct nlmsghdr *header = mnl_nlmsg_put_header(message.bytes);
    header->nlmsg_type = RTM_GETROUTE;
    header->nlmsg_flags = NLM_F_REQUEST;
    header->nlmsg_seq = ++routes->sequence;

    struct rtmsg *route = mnl_nlmsg_put_extra_header(header, sizeof(*route));
    route->rtm_family = is_v4 ? AF_INET : AF_INET6;
    route->rtm_dst_len = size * 8;
    mnl_attr_put(header, RTA_DST, size, address->bytes + sizeof(address->bytes) - size);

    return mnl_socket_sendto(routes->socket, header, header->nlmsg_len) >= 0;
}

static bool receive_reply(struct routes *routes, union route_message *reply)
{
    do {
        ssize_t size = mnl_socket_recvfrom(routes->socket, reply->bytes, sizeof(reply->bytes));

        if (size < 0 || !mnl_nlmsg_ok(&reply->header, (int)size))
            return false;
    } while (reply->header.nlmsg_seq != routes->sequence);

    return reply->header.nlmsg_type == RTM_NEWROUTE &&
           mnl_nlmsg_get_payload_len(&reply->header) >= sizeof(struct rtmsg);
}

static int note_usable_source(const struct nlattr *attribute, void *usable)
{
    struct in6_addr source;

    if (mnl_attr_get_type(attribute) == RTA_PREFSRC &&
        mnl_attr_get_payload_len(attribute) == sizeof(source)) {
        memcpy(&source, mnl_attr_get_payload(attribute), sizeof(source));
        *(bool *)usable = !IN6_IS_ADDR_LINKLOCAL(&source) && !IN6_IS_ADDR_LOOPBACK(&source);
    }
    return MNL_CB_OK;
}

/* A router can advertise a default route to a node that has no address to be answered at. */
static bool has_usable_source_v6(const struct nlmsghdr *reply)
{
    bool usable = false;

    mnl_attr_parse(reply, sizeof(struct rtmsg), note_usable_source, &usable);
    return usable;
}

enum route_kind routes_classify(struct routes *routes, const struct address *address)
{
    union route_message reply;

    if (!send_request(routes, address) || !receive_reply(routes, &reply))
        return ROUTE_NONE;

    const struct rtmsg *route = mnl_nlmsg_get_payload(&reply.header);
    switch (route->rtm_type) {
    case RTN_UNICAST:
        return address_is_v4(address) || has_usable_source_v6(&reply.header) ? ROUTE_REMOTE
                                                                             : ROUTE_NONE;
    case RTN_LOCAL:
    case RTN_BROADCAST:
    case RTN_ANYCAST:
        return ROUTE_LOCAL;
    default:
        return ROUTE_NONE;
    }
}
