#include "userspace/run/idmap.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "userspace/base/file.h"
#include "userspace/run/path.h"

#define MAP_TEXT_LIMIT 256
#define ID_LIMIT UINT32_MAX

static void add_unchanged(struct buffer *text, unsigned first, unsigned end)
{
    if (first < end)
        buffer_format(text, "%u %u %u\n", first, first, end - first);
}

static int write_swap(int process, const char *file, unsigned one, unsigned other)
{
    AUTO_BUFFER struct buffer text = BUFFER(MAP_TEXT_LIMIT);
    unsigned low = one < other ? one : other;
    unsigned high = one < other ? other : one;

    buffer_format(&text, "%u %u 1\n", low, high);
    if (low != high)
        buffer_format(&text, "%u %u 1\n", high, low);
    add_unchanged(&text, 0, low);
    add_unchanged(&text, low + 1, high);
    add_unchanged(&text, high + 1, ID_LIMIT);
    return file_write_at(process, file, buffer_slice(&text));
}

static int open_mapping(pid_t holder, const struct stat *owner, const struct identity *identity)
{
    struct path path;

    AUTO_FD int process =
        path_format(&path, "/proc/%d", holder) ?: path_open(AT_FDCWD, path.text, O_PATH, 0);
    if (process < 0 || write_swap(process, "uid_map", owner->st_uid, identity->uid) < 0 ||
        write_swap(process, "gid_map", owner->st_gid, identity->gid) < 0)
        return -1;
    return openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
}

/* A user namespace can be made only by starting a process in it. */
static int make_mapping(const struct stat *owner, const struct identity *identity)
{
    pid_t parent = getpid();
    pid_t holder = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL);

    if (holder == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
            pause();
        _exit(EXIT_FAILURE);
    }
    if (holder < 0)
        return -1;

    int fd = open_mapping(holder, owner, identity);
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    return fd;
}

void idmap_apply(struct idmap *idmap, int tree, const struct identity *identity)
{
    struct stat owner;

    if (fstat(tree, &owner) < 0 || owner.st_uid == identity->uid)
        return;

    if (idmap->fd < 0 || idmap->uid != owner.st_uid || idmap->gid != owner.st_gid) {
        fd_close(&idmap->fd);
        *idmap = (struct idmap){make_mapping(&owner, identity), owner.st_uid, owner.st_gid};
    }

    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)idmap->fd};
    if (mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof(attributes)) < 0)
        mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof(attributes));
}
