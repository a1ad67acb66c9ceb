#include "userspace/agent/gateway.h"

#include <bpf/bpf.h>
#include <linux/rtnetlink.h>

#include "userspace/agent/link.h"

/* The number of the one listener; sk_lookup sends every other port to it. */
#define LISTENER_PORT 1
#define LISTENER_BACKLOG 4096
#define DNS_BUFFER_SIZE (1024 * 1024)
#define DATAGRAM_BUFFER_SIZE (2 * 1024 * 1024)

static int set_option(int socket, int level, int name, int value)
{
    return setsockopt(socket, level, name, &value, sizeof(value));
}

static int open_socket(int type, uint16_t port)
{
    struct sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = htons(port)};

    AUTO_FD int fd = socket(AF_INET6, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || set_option(fd, SOL_IPV6, IPV6_V6ONLY, 0) < 0 ||
        set_option(fd, SOL_IPV6, IPV6_TRANSPARENT, 1) < 0 ||
        bind(fd, (struct sockaddr *)&any, sizeof(any)) < 0)
        return -errno;

    return MOVE_FD(fd);
}

/* With IPPROTO_RAW it receives nothing, and tc passes only what answers a sandbox's flow. */
static int open_reply_socket(int family)
{
    int fd = socket(family, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_RAW);

    return fd < 0 ? -errno : fd;
}

static int open_relay_sockets(struct gateway *gateway)
{
    gateway->replies_v4 = open_reply_socket(AF_INET);
    if (gateway->replies_v4 < 0)
        return gateway->replies_v4;

    gateway->replies_v6 = open_reply_socket(AF_INET6);
    if (gateway->replies_v6 < 0)
        return gateway->replies_v6;

    gateway->datagrams = open_socket(SOCK_DGRAM, LISTENER_PORT);
    if (gateway->datagrams < 0)
        return gateway->datagrams;

    if (set_option(gateway->datagrams, SOL_IP, IP_RECVORIGDSTADDR, 1) < 0 ||
        set_option(gateway->datagrams, SOL_IPV6, IPV6_RECVORIGDSTADDR, 1) < 0 ||
        set_option(gateway->datagrams, SOL_SOCKET, SO_RCVBUFFORCE, DATAGRAM_BUFFER_SIZE) < 0)
        return -errno;
    return 0;
}

static int open_sockets(void *context)
{
    struct gateway *gateway = context;

    gateway->listener = open_socket(SOCK_STREAM, LISTENER_PORT);
    if (gateway->listener < 0)
        return gateway->listener;

    gateway->dns = open_socket(SOCK_DGRAM, DNS_PORT);
    if (gateway->dns < 0)
        return gateway->dns;

    if (listen(gateway->listener, LISTENER_BACKLOG) < 0 ||
        set_option(gateway->dns, SOL_IPV6, IPV6_RECVPKTINFO, 1) < 0 ||
        set_option(gateway->dns, SOL_SOCKET, SO_RCVBUFFORCE, DNS_BUFFER_SIZE) < 0)
        return -errno;
    return open_relay_sockets(gateway);
}

static int register_listener(const struct programs *programs, uint32_t slot, uint64_t socket)
{
    return bpf_map_update_elem(programs_map(programs, "listener"), &slot, &socket, BPF_ANY);
}

/* Table `local` is asked first, so the aliases' routes must be in it to beat the default. */
static int add_routes(const struct link *loopback, const struct link *inner)
{
    const unsigned alias_bits_v4 = (unsigned)__builtin_popcount(~SANDBOX_ID_MASK);
    const struct {
        const struct link *link;
        struct address_range destination;
        uint8_t type;
    } routes[] = {
        {loopback, {address_from_v4(0), ADDRESS_MAPPED_BITS}, RTN_LOCAL},
        {loopback, {.prefix = 0}, RTN_LOCAL},
        {inner,
         {address_from_v4(ALIAS_PREFIX_V4), ADDRESS_MAPPED_BITS + alias_bits_v4},
         RTN_UNICAST},
        {inner, {{.words = {htonl(ALIAS_PREFIX_V6)}}, ADDRESS_MAPPED_BITS}, RTN_UNICAST},
    };
    int err = 0;

    for (size_t i = 0; err == 0 && i < ARRAY_SIZE(routes); i++)
        err =
            link_add_route(routes[i].link, &routes[i].destination, RT_TABLE_LOCAL, routes[i].type);
    return err;
}

static int connect_edge(struct gateway *gateway, const struct netns *edge,
                        const struct programs *programs, struct diag *diag)
{
    struct link loopback = {&gateway->netns, "lo", LOOPBACK_INDEX};
    struct link inner = {&gateway->netns, "sandboxes"};
    struct link outer = {edge, "kw-gateway"};
    uint32_t only = 0;

    int err = link_add_pair(&outer, &inner);
    if (err < 0) {
        err = diag_error(diag, err, "cannot make the gateway's link");
        diag_append(diag, "; the kernel needs veth and IPv6 (no ipv6.disable=1)");
        return err;
    }

    err = link_attach_programs(&outer, programs_program(programs, "from_gateway"), -1);
    if (err < 0) {
        err = diag_error(diag, err, "cannot attach a tc program");
        diag_append(diag, "; the kernel needs sch_ingress and cls_bpf");
        return err;
    }

    /* Packets enter by bpf_redirect_peer(), past the outer end's queue, so that end goes first. */
    err = bpf_map_update_elem(programs_map(programs, "gateway_link"), &only, &outer.index, BPF_ANY)
              ?: link_set_up(&outer) ?: link_set_up(&inner) ?: link_set_up(&loopback)
              ?: add_routes(&loopback, &inner);
    return err < 0 ? diag_error(diag, err, "cannot set up the gateway's network") : 0;
}

int gateway_open(struct gateway *gateway, const struct netns *edge, const struct programs *programs,
                 struct diag *diag)
{
    *gateway = GATEWAY_NONE;

    int err = netns_create(&gateway->netns, diag);
    if (err == 0)
        err = connect_edge(gateway, edge, programs, diag);
    if (err < 0)
        return err;

    err = netns_call(&gateway->netns, open_sockets, gateway);
    if (err < 0)
        return diag_error(diag, err, "cannot open the gateway's sockets");

    if (register_listener(programs, LISTENER_TCP, gateway->listener) < 0 ||
        register_listener(programs, LISTENER_UDP, gateway->datagrams) < 0)
        return diag_errno(diag, "cannot register the gateway's listener");

    gateway->lookup_link = bpf_link_create(programs_program(programs, "pick_listener"),
                                           gateway->netns.fd, BPF_SK_LOOKUP, NULL);
    return gateway->lookup_link < 0 ? diag_errno(diag, "cannot attach sk_lookup to the gateway")
                                    : 0;
}

void gateway_close(struct gateway *gateway)
{
    fd_close(&gateway->lookup_link);
    fd_close(&gateway->listener);
    fd_close(&gateway->dns);
    fd_close(&gateway->datagrams);
    fd_close(&gateway->replies_v4);
    fd_close(&gateway->replies_v6);
    netns_close(&gateway->netns);
}
