#include "proxy/dns/datagram.h"

#include <linux/sock_diag.h>
#include <string.h>

/* With room to spare for whatever else the socket was told to report. */
union control {
    struct cmsghdr aligned;
    char bytes[4 * CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

void dns_socket_enlarge(const struct dns_socket *socket)
{
    int size = DNS_SOCKET_BUFFER_SIZE;

    setsockopt(socket->fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size));
    setsockopt(socket->fd, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size));
}

/* Linux takes a mapped address in IPV6_PKTINFO as the source of an IPv4 datagram. */
static void send_reply(const struct dns_asker *asker, struct slice reply)
{
    const struct dns_socket *socket = asker->transport;
    struct sockaddr_in6 remote = asker->remote;
    struct in6_pktinfo local = asker->local;
    struct iovec piece = {(void *)reply.data, reply.size};
    union control control = {0};
    struct msghdr packet = {.msg_name = &remote,
                            .msg_namelen = sizeof(remote),
                            .msg_iov = &piece,
                            .msg_iovlen = 1,
                            .msg_control = control.bytes,
                            .msg_controllen = CMSG_SPACE(sizeof(local))};

    if (reply.size == 0)
        return;

    /* Routing chooses the way out, unless the address means nothing without its link. */
    if (!IN6_IS_ADDR_LINKLOCAL(&local.ipi6_addr))
        local.ipi6_ifindex = 0;

    control.aligned.cmsg_level = IPPROTO_IPV6;
    control.aligned.cmsg_type = IPV6_PKTINFO;
    control.aligned.cmsg_len = CMSG_LEN(sizeof(local));
    memcpy(control.bytes + CMSG_LEN(0), &local, sizeof(local));

    /* A reply that finds no room is lost as any datagram may be, and the client asks again. */
    sendmsg(socket->fd, &packet, MSG_DONTWAIT);
}

static bool find_local_address(struct msghdr *packet, struct in6_pktinfo *local)
{
    for (struct cmsghdr *item = CMSG_FIRSTHDR(packet); item; item = CMSG_NXTHDR(packet, item)) {
        if (item->cmsg_level == IPPROTO_IPV6 && item->cmsg_type == IPV6_PKTINFO &&
            item->cmsg_len == CMSG_LEN(sizeof(*local))) {
            memcpy(local, CMSG_DATA(item), sizeof(*local));
            return true;
        }
    }
    return false;
}

int dns_socket_receive(struct dns_socket *socket, struct dns_datagram *datagram)
{
    struct dns_asker *asker = &datagram->asker;
    struct iovec piece = {datagram->bytes, sizeof(datagram->bytes)};
    union control control;
    struct msghdr packet = {.msg_name = &asker->remote,
                            .msg_namelen = sizeof(asker->remote),
                            .msg_iov = &piece,
                            .msg_iovlen = 1,
                            .msg_control = control.bytes,
                            .msg_controllen = sizeof(control.bytes)};

    *asker = (struct dns_asker){.send = send_reply, .transport = socket};
    ssize_t size = recvmsg(socket->fd, &packet, MSG_DONTWAIT);
    if (size < 0)
        return -errno;
    if (!find_local_address(&packet, &asker->local))
        return -ENOENT;

    struct sockaddr_in6 local = {
        .sin6_family = AF_INET6,
        .sin6_port = htons(DNS_PORT),
        .sin6_addr = asker->local.ipi6_addr,
    };
    datagram->size = (size_t)size;
    return peer_identify(socket->flows, IPPROTO_UDP, (const struct sockaddr *)&asker->remote,
                         (const struct sockaddr *)&local, &asker->peer);
}

uint32_t dns_socket_take_drops(struct dns_socket *socket)
{
    uint32_t counters[SK_MEMINFO_VARS];
    socklen_t size = sizeof(counters);

    if (getsockopt(socket->fd, SOL_SOCKET, SO_MEMINFO, counters, &size) < 0)
        return 0;

    uint32_t fresh = counters[SK_MEMINFO_DROPS] - socket->drops;
    socket->drops += fresh;
    return fresh;
}
