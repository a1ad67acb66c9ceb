#include "userspace/base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>

#define READ_SIZE 16384

int fd_read_all(int fd, struct buffer *out)
{
    for (;;) {
        char block[READ_SIZE];
        ssize_t size = read(fd, block, sizeof(block));

        if (size < 0 && errno == EINTR)
            continue;
        if (size <= 0)
            return size < 0 ? -errno : 0;

        buffer_append(out, (struct slice){block, (size_t)size});
        if (out->failed)
            return -EFBIG;
    }
}

int file_read(const char *path, struct buffer *out)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    return fd < 0 ? -errno : fd_read_all(fd, out);
}

int fd_write_all(int fd, struct slice bytes)
{
    while (bytes.size > 0) {
        ssize_t size = write(fd, bytes.data, bytes.size);

        if (size >= 0)
            bytes = slice_skip(bytes, (size_t)size);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

int file_write_at(int folder, const char *path, struct slice bytes)
{
    AUTO_FD int fd = openat(folder, path, O_WRONLY | O_CLOEXEC);

    return fd < 0 ? -errno : fd_write_all(fd, bytes);
}

int file_in_memory(const char *name, struct slice bytes)
{
    AUTO_FD int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;

    int err = fd_write_all(fd, bytes);
    if (err < 0)
        return err;

    if (lseek(fd, 0, SEEK_SET) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return -errno;

    return MOVE_FD(fd);
}

struct fd_path fd_path(int fd)
{
    struct fd_path path;

    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

int fd_reopen(int fd, int flags)
{
    int copy = open(fd_path(fd).text, flags | O_CLOEXEC);
    return copy < 0 ? -errno : copy;
}

DIR *folder_list(int fd)
{
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (!listing)
        fd_close(&fd);
    return listing;
}
