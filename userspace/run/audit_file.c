#include "userspace/run/audit_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "userspace/base/file.h"
#include "userspace/run/path.h"

/* O_NONBLOCK, so that a pipe that a sandbox left under this name cannot hold the open up. */
#define OPEN_FLAGS (O_RDWR | O_APPEND | O_NOCTTY | O_NONBLOCK)

int audit_file_open(const char *path, const struct caller *caller, struct diag *diag)
{
    struct stat status;

    AUTO_FD int fd = path_open(AT_FDCWD, path, OPEN_FLAGS | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (fd >= 0 && fchown(fd, caller->uid, caller->gid) < 0)
        return diag_errno(diag, "cannot give the audit file %s to %s", path, caller->name);

    if (fd == -EEXIST)
        fd = path_open(AT_FDCWD, path, OPEN_FLAGS, 0);
    if (fd < 0)
        return diag_error(diag, fd, "cannot open the audit file %s", path);

    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1)
        return diag_fail(diag, -EINVAL, "the audit file %s must be a regular file with one name",
                         path);

    return MOVE_FD(fd);
}

int audit_file_confirm(const char *path, int fd, struct diag *diag)
{
    struct stat named;
    struct stat written;

    if (lstat(path, &named) < 0 || fstat(fd, &written) < 0 || !file_is_same(&named, &written))
        return diag_fail(diag, -ESTALE, "%s was moved, replaced or removed during the run", path);
    return 0;
}
