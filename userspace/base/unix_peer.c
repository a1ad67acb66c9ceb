#include "userspace/base/unix_peer.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "userspace/base/file.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

static int open_process(int fd, pid_t pid)
{
    int process = -1;
    socklen_t size = sizeof(process);

    if (getsockopt(fd, SOL_SOCKET, SO_PEERPIDFD, &process, &size) == 0)
        return process;

    /* Before Linux 6.5 there is only the number. */
    return errno == ENOPROTOOPT ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
}

static bool shares_namespace(pid_t pid, const char *kind)
{
    char path[sizeof("/proc/2147483647/ns/user")];
    struct stat ours;
    struct stat theirs;

    /* A kernel that is built without this kind has only the one. */
    snprintf(path, sizeof(path), "/proc/self/ns/%s", kind);
    if (stat(path, &ours) < 0)
        return errno == ENOENT && access("/proc/self/ns", F_OK) == 0;

    snprintf(path, sizeof(path), "/proc/%d/ns/%s", pid, kind);
    return stat(path, &theirs) == 0 && file_is_same(&ours, &theirs);
}

int unix_peer_open(int socket, struct unix_peer *peer)
{
    struct ucred credentials;
    socklen_t size = sizeof(credentials);

    *peer = (struct unix_peer){.uid = (uid_t)-1};
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0 ||
        credentials.pid <= 0)
        return -ESRCH;

    int process = open_process(socket, credentials.pid);

    peer->uid = credentials.uid;
    peer->pid = credentials.pid;
    peer->shares_users = shares_namespace(peer->pid, "user");

    /* A container's user 0 is not the node's root, even if nobody has named its cgroup. */
    peer->is_root = peer->uid == 0 && peer->shares_users && shares_namespace(peer->pid, "pid");
    return process < 0 ? -ESRCH : process;
}

bool unix_peer_is_alive(int process)
{
    return process >= 0 && poll(&(struct pollfd){.fd = process, .events = POLLIN}, 1, 0) == 0;
}
