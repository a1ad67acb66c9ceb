#include "userspace/agent/recorder.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/mount.h>

#include "userspace/base/confine.h"
#include "userspace/base/file.h"

#define LOCK_PATIENCE_MS 10000
#define LOCK_RETRY_MS 5

static int lock(int folder)
{
    for (int waited = 0; flock(folder, LOCK_EX | LOCK_NB) < 0; waited += LOCK_RETRY_MS) {
        if (errno != EWOULDBLOCK || waited >= LOCK_PATIENCE_MS)
            return -errno;
        poll(NULL, 0, LOCK_RETRY_MS);
    }
    return 0;
}

int recorder_open_folder(int state_folder, struct diag *diag)
{
    struct mount_attr limits = {.attr_set = MOUNT_ATTR_NOSYMFOLLOW | MOUNT_ATTR_NOEXEC |
                                            MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID};

    if (mkdirat(state_folder, RECORDER_FOLDER, S_IRWXU) < 0 && errno != EEXIST)
        return diag_errno(diag, "cannot make the folder " RECORDER_FOLDER " in the state folder");

    AUTO_FD int tree = open_tree(state_folder, RECORDER_FOLDER,
                                 OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &limits, sizeof(limits)) < 0)
        return diag_errno(diag, "cannot make a mount of the spool's folder");

    AUTO_FD int folder = openat(tree, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || fchown(folder, HELPER_ACCOUNT, HELPER_ACCOUNT) < 0 ||
        fchmod(folder, S_IRWXU | S_IRGRP | S_IXGRP) < 0)
        return diag_errno(diag, "cannot give the spool's folder to the exporter");

    int err = lock(folder);
    if (err == -EWOULDBLOCK)
        return diag_fail(diag, -EBUSY, "an earlier agent's exporter still holds the spool");
    return err < 0 ? diag_error(diag, err, "cannot lock the spool") : MOVE_FD(folder);
}

int recorder_prepare_audit(int fd, struct diag *diag)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return diag_errno(diag, "cannot use the audit file");

    /* A socket cannot be opened again, and need not be: each send can refuse to wait. */
    if (S_ISSOCK(status.st_mode)) {
        int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

        return copy < 0 ? diag_errno(diag, "cannot use the audit stream") : copy;
    }

    int access = S_ISREG(status.st_mode) ? O_RDWR : O_WRONLY;
    int copy = fd_reopen(fd, access | O_APPEND | O_NONBLOCK | O_NOCTTY);
    return copy < 0 ? diag_error(diag, copy, "cannot use the audit file") : copy;
}
