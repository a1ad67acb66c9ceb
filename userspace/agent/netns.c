#include "userspace/agent/netns.h"

#include <fcntl.h>
#include <sched.h>

static int open_current(void)
{
    return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
}

/* To go on in the wrong namespace would put later sockets and links there. */
static void return_to(int home)
{
    if (setns(home, CLONE_NEWNET) < 0)
        abort();
}

static int adopt_current(struct netns *netns)
{
    netns->fd = open_current();
    if (netns->fd < 0)
        return -errno;

    netns->netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
    if (!netns->netlink || mnl_socket_bind(netns->netlink, 0, MNL_SOCKET_AUTOPID) < 0)
        return -errno;
    return 0;
}

int netns_create(struct netns *netns, struct diag *diag)
{
    *netns = NETNS_NONE;

    AUTO_FD int home = open_current();
    if (home < 0 || unshare(CLONE_NEWNET) < 0) {
        int err = diag_errno(diag, "cannot make a network namespace");

        diag_append(diag, "; keyweir needs root with CAP_SYS_ADMIN and CAP_NET_ADMIN");
        return err;
    }

    int err = adopt_current(netns);
    return_to(home);
    if (err < 0) {
        netns_close(netns);
        return diag_error(diag, err, "cannot open a new network namespace");
    }
    return 0;
}

void netns_close(struct netns *netns)
{
    if (netns->netlink)
        mnl_socket_close(MOVE(netns->netlink));
    fd_close(&netns->fd);
}

int netns_call(const struct netns *netns, int (*work)(void *context), void *context)
{
    AUTO_FD int home = open_current();
    if (home < 0 || setns(netns->fd, CLONE_NEWNET) < 0)
        return -errno;

    int result = work(context);
    return_to(home);
    return result;
}
