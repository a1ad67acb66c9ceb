#include "userspace/agent/canary.h"

#include <netinet/in.h>

#include "userspace/agent/datapath.h"
#include "userspace/agent/uplink.h"
#include "userspace/base/file.h"
#include "userspace/policy/loader.h"

static struct datapath_entry entry_of(const struct canary *canary, unsigned worker)
{
    return (struct datapath_entry){
        .rules = {CANARY_ID, 1},
        .netns_cookie = canary->interface.netns_cookie,
        .ifindex = canary->interface.index,
        .uplink = canary->interface.uplink,
        .worker = worker,
        .policy = canary->policy,
    };
}

static int make_link(struct canary *canary, struct diag *diag)
{
    struct gateway *gateway = &canary->node->gateway;

    int err = netns_create(&canary->inside, diag);
    if (err < 0)
        return err;

    struct fd_path path = fd_path(canary->inside.fd);
    err = interface_find(gateway, &(struct interface_request){.provide = path.text},
                         &canary->interface, diag);
    if (err == 0)
        err = interface_guard(gateway, gateway->programs, &canary->interface, CANARY_ID, diag);
    if (err < 0)
        return err;

    struct datapath_entry entry = entry_of(canary, 0);
    err = datapath_add(gateway->programs, &entry);
    return err < 0 ? diag_error(diag, err, "cannot tell the kernel of the link")
                   : interface_start(gateway, &canary->interface, diag);
}

static int canary_open(struct canary *canary, struct diag *diag)
{
    canary->policy = policy_new();

    int err =
        canary->policy ? make_link(canary, diag) : diag_error(diag, -ENOMEM, "cannot make a link");
    if (err < 0)
        canary_close(canary);
    return err;
}

int canary_mend(struct canary *canary, struct diag *diag)
{
    struct gateway *gateway = &canary->node->gateway;
    struct uplink *uplink = uplink_find(gateway, gateway->edge->cookie);

    uplink->is_suspect = true;
    int err = uplink_mend(gateway, uplink, gateway->edge, diag);
    return err < 0 || canary->policy ? err : canary_open(canary, diag);
}

int canary_aim(struct canary *canary, unsigned worker)
{
    struct datapath_entry entry = entry_of(canary, worker);

    return datapath_switch(canary->node->programs, &entry);
}

static int open_socket(void *type)
{
    int fd = socket(AF_INET, *(int *)type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    return fd < 0 ? -errno : fd;
}

int canary_connect(const struct canary *canary, int type, uint16_t port)
{
    const struct sockaddr_in gateway = {AF_INET, htons(port), {htonl(GATEWAY_ADDRESS_V4)}};
    const struct linger reset = {.l_onoff = 1};
    const int one_hop = 1;

    AUTO_FD int fd = netns_call(&canary->inside, open_socket, &type);
    if (fd < 0)
        return fd;

    /* Even if the programs were taken off the link, the node would forward none of it. */
    if (setsockopt(fd, SOL_IP, IP_TTL, &one_hop, sizeof(one_hop)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) < 0 ||
        (connect(fd, (const struct sockaddr *)&gateway, sizeof(gateway)) < 0 &&
         errno != EINPROGRESS))
        return -errno;
    return MOVE_FD(fd);
}

void canary_close(struct canary *canary)
{
    struct datapath_entry entry = entry_of(canary, 0);
    struct diag unused;

    if (!canary->policy)
        return;

    /* The link goes with the namespace at its other end. */
    datapath_remove(canary->node->programs, &entry);
    int ignored = interface_leave(&canary->node->gateway, &canary->interface, false, &unused);
    (void)ignored;

    netns_close(&canary->inside);
    policy_free(canary->policy);
    *canary = CANARY_NONE(canary->node);
}
