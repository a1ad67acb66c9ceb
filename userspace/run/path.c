#include "userspace/run/path.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "userspace/base/slice.h"

int path_format(struct path *path, const char *format, ...)
{
    struct path formatted;
    va_list arguments;

    va_start(arguments, format);
    int size = vsnprintf(formatted.text, sizeof(formatted.text), format, arguments);
    va_end(arguments);
    if (size < 0 || (size_t)size >= sizeof(formatted.text))
        return -ENAMETOOLONG;

    memcpy(path->text, formatted.text, (size_t)size + 1);
    return 0;
}

int path_absolute(struct path *path, const char *given, const char *base, const char *home)
{
    const char *below_home = path_below(given, "~");
    struct path joined;

    int err = below_home ? path_format(&joined, "%s%s", home, below_home)
                         : path_format(&joined, "%s/%s", given[0] == '/' ? "" : base, given);

    path->text[0] = '\0';
    for (struct slice rest = slice_of(err < 0 ? "" : joined.text), name; rest.size > 0;) {
        slice_cut(&rest, '/', &name);
        if (name.size > 0 && !slice_equal(name, SLICE(".")))
            err = path_format(path, "%s/%.*s", path->text, SLICE_ARGS(name));
    }
    return err < 0 || path->text[0] ? err : path_format(path, "/");
}

const char *path_below(const char *path, const char *folder)
{
    size_t size = strlen(folder);

    if (strcmp(folder, "/") == 0 && path[0] == '/')
        return path[1] ? path : path + 1;
    if (strncmp(path, folder, size) != 0 || (path[size] != '/' && path[size] != '\0'))
        return NULL;
    return path + size;
}

void path_up(struct path *path)
{
    char *slash = strrchr(path->text, '/');

    if (slash)
        slash[slash == path->text] = '\0';
}

int path_open(int folder, const char *path, int flags, mode_t mode)
{
    struct open_how how = {(unsigned)flags | O_CLOEXEC, mode, RESOLVE_NO_SYMLINKS};
    long fd = syscall(SYS_openat2, folder, path, &how, sizeof(how));

    return fd < 0 ? -errno : (int)fd;
}

static int open_or_make(int folder, const char *name, bool is_folder,
                        const struct path_maker *maker)
{
    AUTO_FD int fd = path_open(folder, name, O_PATH, 0);
    if (fd != -ENOENT)
        return MOVE_FD(fd);

    struct stat parent;
    int made = is_folder ? mkdirat(folder, name, maker->mode)
                         : mknodat(folder, name, S_IFREG | S_IRUSR | S_IWUSR, 0);
    if ((made < 0 && errno != EEXIST) || fstat(folder, &parent) < 0)
        return -errno;

    fd = path_open(folder, name, O_PATH, 0);
    bool inherits = maker->uid == (uid_t)-1;
    if (fd >= 0 && made == 0 &&
        fchownat(fd, "", inherits ? parent.st_uid : maker->uid,
                 inherits ? parent.st_gid : maker->gid, AT_EMPTY_PATH) < 0)
        return -errno;
    return MOVE_FD(fd);
}

int path_make(int root, const char *path, const struct path_maker *maker)
{
    AUTO_FD int place = path_open(root, ".", O_PATH, 0);

    for (struct slice rest = slice_of(path), name; place >= 0 && rest.size > 0;) {
        struct path step;

        slice_cut(&rest, '/', &name);
        if (name.size == 0)
            continue;
        if (path_format(&step, "%.*s", SLICE_ARGS(name)) < 0)
            return -ENAMETOOLONG;

        AUTO_FD int folder = MOVE_FD(place);
        place = open_or_make(folder, step.text, rest.size > 0 || maker->is_folder, maker);
    }
    return MOVE_FD(place);
}
