#include "tests/unit/dns/network.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "proxy/route.h"
#include "userspace/base/file.h"

#define ROUTE_POLL_MICROSECONDS 1000
#define ROUTE_POLLS 20000

static int gateway = -1;
static int node = -1;

void network_configure(const char *commands)
{
    char *arguments[] = {"ip", "-batch", "-", NULL};
    AUTO_FD int input = file_in_memory("commands", slice_of(commands));
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    int status = 0;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    cr_assert_eq(posix_spawn(&child, "/sbin/ip", &actions, NULL, arguments, (char *[]){NULL}), 0);
    posix_spawn_file_actions_destroy(&actions);
    cr_assert(waitpid(child, &status, 0) == child && status == 0, "%s", commands);
}

static int enter_new_network(const char *commands)
{
    cr_assert_eq(unshare(CLONE_NEWNET), 0, "%s", strerror(errno));
    network_configure(commands);
    return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
}

static void replace_etc(const char *resolv_conf)
{
    cr_assert_eq(unshare(CLONE_NEWNS), 0);
    cr_assert_eq(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    cr_assert_eq(mount("tmpfs", "/etc", "tmpfs", 0, NULL), 0);

    AUTO_FD int file = open("/etc/resolv.conf", O_WRONLY | O_CREAT | O_EXCL, 0644);
    cr_assert_eq(fd_write_all(file, slice_of(resolv_conf)), 0);
}

/* Even with `nodad`, the kernel adds an IPv6 address's local route later, from a work queue. */
static void await_local_route(const char *text)
{
    struct routes *routes = routes_open();
    struct address address = address_named(text);

    cr_assert_not_null(routes);
    for (int polls = 0; routes_classify(routes, &address) != ROUTE_LOCAL; polls++) {
        cr_assert_lt(polls, ROUTE_POLLS, "%s never became local", text);
        usleep(ROUTE_POLL_MICROSECONDS);
    }
    routes_close(routes);
}

void network_enter(const char *resolv_conf)
{
    if (geteuid() != 0) {
        cr_assert_null(getenv("CI"), "making namespaces needs root");
        cr_skip_test("making namespaces needs root");
    }

    gateway = enter_new_network("link set lo up\n"
                                "route add local 0.0.0.0/0 dev lo\n"
                                "route add local ::/0 dev lo\n");
    node = enter_new_network("link set lo up\n"
                             "link add near up type veth peer name far\n"
                             "link set far up\n"
                             "address add " NODE_IPV4 "/24 dev near\n"
                             "address add " NODE_IPV6 "/64 dev near nodad\n"
                             "route add 198.51.100.0/24 dev near\n"
                             "route add 2001:db8::/48 dev near\n");
    await_local_route(NODE_IPV6);
    replace_etc(resolv_conf);
}

struct sockaddr_in6 socket_address(const char *address, uint16_t port)
{
    struct sockaddr_in6 result = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    struct address parsed = address_named(address);

    memcpy(&result.sin6_addr, parsed.bytes, sizeof(parsed.bytes));
    return result;
}

int gateway_unbound_socket(int family, int type, int protocol)
{
    cr_assert_eq(setns(gateway, CLONE_NEWNET), 0);
    int fd = socket(family, type | SOCK_CLOEXEC, protocol);
    cr_assert_geq(fd, 0);
    cr_assert_eq(setns(node, CLONE_NEWNET), 0);

    return fd;
}

int gateway_socket(int type, const char *address, uint16_t port)
{
    struct sockaddr_in6 local = socket_address(address, port);
    int fd = gateway_unbound_socket(AF_INET6, type, 0);
    int on = 1;

    cr_assert_eq(setsockopt(fd, IPPROTO_IPV6, IPV6_TRANSPARENT, &on, sizeof(on)), 0);
    cr_assert_eq(setsockopt(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, &on, sizeof(on)), 0);
    cr_assert_eq(bind(fd, (struct sockaddr *)&local, sizeof(local)), 0, "%s", strerror(errno));
    return fd;
}
