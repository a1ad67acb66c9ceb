#include "userspace/agent/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#define CHILD_MAX_FDS 8

int child_prepare(const int *fds, size_t count)
{
    int lifted[CHILD_MAX_FDS];
    sigset_t none;

    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0 || count > CHILD_MAX_FDS)
        return -EBADF;

    /* Each moves out of the way first, since it may sit where another is going. */
    for (size_t i = 0; i < count; i++) {
        lifted[i] = fcntl(fds[i] < 0 ? null : fds[i], F_DUPFD_CLOEXEC, (int)count);
        if (lifted[i] < 0)
            return -errno;
    }
    for (size_t i = 0; i < count; i++) {
        if (dup2(lifted[i], (int)i) < 0)
            return -errno;
    }

    sigemptyset(&none);
    if (close_range((unsigned)count, ~0u, CLOSE_RANGE_CLOEXEC) < 0 || setsid() < 0 ||
        sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return -errno;
    return 0;
}

void child_end(pid_t pid, int patience_ms)
{
    AUTO_FD int pidfd = pidfd_open(pid, 0);
    struct pollfd ended = {.fd = pidfd, .events = POLLIN};

    if (pidfd < 0 || TEMP_FAILURE_RETRY(poll(&ended, 1, patience_ms)) != 1)
        kill(pid, SIGKILL);
}

int child_reap(pid_t pid, int patience_ms)
{
    int status = 0;

    child_end(pid, patience_ms);
    return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 ? -1 : status;
}
