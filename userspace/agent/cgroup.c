#include "userspace/agent/cgroup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "bpf/shared.h"
#include "userspace/base/clock.h"
#include "userspace/base/file.h"

#define NAME_PREFIX "keyweir-"
#define CONTROL_FILE_LIMIT 65536
#define KILL_PATIENCE (10 * NANOSECONDS_PER_SECOND)
#define KILL_POLL_MILLISECONDS 1

static bool is_v2(const char *path)
{
    struct statfs filesystem;

    return statfs(path, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

/* The rest of the first line that starts with `key`. */
static bool find_line(struct slice text, struct slice key, struct slice *value)
{
    while (text.size > 0) {
        slice_cut(&text, '\n', value);
        if (slice_starts_with(*value, key)) {
            *value = slice_skip(*value, key.size);
            return true;
        }
    }
    return false;
}

int cgroup_choose(struct cgroup *cgroup, const char *sandbox_uid, struct diag *diag)
{
    AUTO_BUFFER struct buffer memberships = BUFFER(CONTROL_FILE_LIMIT);
    const char *mount = is_v2("/sys/fs/cgroup") ? "/sys/fs/cgroup" : "/sys/fs/cgroup/unified";
    struct slice own;

    cgroup->fd = -1;
    if (!is_v2(mount) || file_read("/proc/self/cgroup", &memberships) < 0 ||
        !find_line(buffer_slice(&memberships), SLICE("0::"), &own))
        return diag_fail(
            diag, -ENOTSUP,
            "cgroup v2 is mounted on neither /sys/fs/cgroup nor /sys/fs/cgroup/unified; "
            "mount it there (`ip netns exec` hides it: use `nsenter --net` instead)");

    size_t level = 1;
    if (own.size == 1)
        own.size = 0;
    for (size_t i = 0; i < own.size; i++)
        level += own.data[i] == '/';
    if (level > CGROUP_MAX_LEVEL)
        return diag_fail(
            diag, -ENOTSUP,
            "the sensors look %d cgroups deep, and the caller's is deeper; start keyweir "
            "from a shallower one",
            CGROUP_MAX_LEVEL);
    int size = snprintf(cgroup->path, sizeof(cgroup->path), "%s%.*s/" NAME_PREFIX "%s", mount,
                        SLICE_ARGS(own), sandbox_uid);
    if (size < 0 || (size_t)size >= sizeof(cgroup->path))
        return diag_error(diag, -ENAMETOOLONG, "cannot name a cgroup");
    return 0;
}

int cgroup_create(struct cgroup *cgroup, struct diag *diag)
{
    struct stat status;

    if (mkdir(cgroup->path, S_IRWXU) < 0) {
        int err = diag_errno(diag, "cannot make the cgroup %s", cgroup->path);

        diag_append(diag, "; keyweir needs root and a writable cgroup v2 tree");
        return err;
    }

    cgroup->fd = open(cgroup->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cgroup->fd < 0 || fstat(cgroup->fd, &status) < 0)
        return diag_errno(diag, "cannot open the cgroup %s", cgroup->path);

    cgroup->id = status.st_ino;
    return 0;
}

static int read_number(int folder, const char *file, struct slice key, uint64_t *number)
{
    AUTO_BUFFER struct buffer text = BUFFER(CONTROL_FILE_LIMIT);
    struct slice value;

    AUTO_FD int fd = openat(folder, file, O_RDONLY | O_CLOEXEC);
    int err = fd < 0 ? -errno : fd_read_all(fd, &text);
    if (err < 0)
        return err;

    bool found = find_line(buffer_slice(&text), key, &value);
    return found && slice_to_number(value, UINT64_MAX, number) ? 0 : -EBADMSG;
}

int cgroup_kill(int fd)
{
    uint64_t deadline = clock_now() + KILL_PATIENCE;

    /* It polls because the kernel delays its notice of a second change by 10 ms. */
    for (;;) {
        uint64_t populated = 0;
        int err = read_number(fd, "cgroup.events", SLICE("populated "), &populated);
        if (err < 0 || !populated)
            return err;
        if (clock_now() > deadline)
            return -EBUSY;

        err = file_write_at(fd, "cgroup.kill", SLICE("1"));
        if (err < 0)
            return err;
        poll(NULL, 0, KILL_POLL_MILLISECONDS);
    }
}

uint64_t cgroup_cpu_microseconds(const struct cgroup *cgroup)
{
    uint64_t used = 0;

    return read_number(cgroup->fd, "cpu.stat", SLICE("usage_usec "), &used) == 0 ? used : 0;
}

int cgroup_destroy(const char *path)
{
    const char *name = strrchr(path, '/');
    if (!name || !slice_starts_with(slice_of(name + 1), SLICE(NAME_PREFIX)))
        return -EINVAL;

    AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : -errno;
    if (!is_v2(path))
        return -EINVAL;

    int err = cgroup_kill(fd);
    if (err < 0)
        return err;
    return rmdir(path) < 0 ? -errno : 0;
}
