#include "userspace/run/sentry.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "userspace/agent/child.h"
#include "userspace/run/stage.h"

#define FREEZE_PATIENCE_MS 5000

int sentry_open(int fds[SENTRY_FD_COUNT])
{
    fds[SENTRY_MOUNTS] = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    fds[SENTRY_ROOT] = open("/", O_PATH | O_CLOEXEC);
    fds[SENTRY_NAMESPACE] = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);

    return fds[SENTRY_MOUNTS] < 0 || fds[SENTRY_ROOT] < 0 || fds[SENTRY_NAMESPACE] < 0 ? -errno : 0;
}

static bool is_mounted(int place)
{
    struct statx status;

    return statx(place, "", AT_EMPTY_PATH, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static bool freeze_again(int namespace, int place)
{
    pid_t pid = fork();

    if (pid == 0)
        _exit(setns(namespace, CLONE_NEWNS) < 0 || stage_freeze(place) < 0);
    return pid > 0 && child_reap(pid, FREEZE_PATIENCE_MS) == 0;
}

int sentry_inspect(const int fds[SENTRY_FD_COUNT], const struct view *view, struct diag *diag)
{
    for (const struct view_mount *mount = view->mounts; mount < view->mounts + view->count;
         mount++) {
        if (!mount->guards)
            continue;

        AUTO_FD int place = path_open(fds[SENTRY_ROOT], mount->target + 1, O_PATH, 0);
        if (place >= 0 && is_mounted(place))
            continue;

        if (place < 0 || mount->kind == MOUNT_HIDDEN || !freeze_again(fds[SENTRY_NAMESPACE], place))
            return diag_fail(
                diag, -ESTALE,
                "%s (%s) was replaced or removed on the host, which ends its "
                "protection; keep it outside the sandbox's folders to change it during "
                "a run",
                mount->source, mount->purpose);
    }
    return 0;
}
