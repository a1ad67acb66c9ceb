#include "userspace/agent/meters.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "userspace/base/auto.h"
#include "userspace/ipc/meter_book.h"

static int open_folder(const char *state_dir, bool makes)
{
    AUTO_FD int state = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (state < 0 || (makes && mkdirat(state, METERS_FOLDER, S_IRWXU) < 0 && errno != EEXIST))
        return -1;
    return openat(state, METERS_FOLDER, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int meters_open(const char *state_dir, const char *uid, struct diag *diag)
{
    char magic[sizeof(METER_BOOK_MAGIC)] = {0};

    AUTO_FD int folder = open_folder(state_dir, true);
    AUTO_FD int book = folder < 0 ? -1
                                  : openat(folder, uid, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
                                           S_IRUSR | S_IWUSR);
    if (book < 0 || pread(book, magic, sizeof(magic), 0) < 0)
        return diag_errno(diag, "cannot open " METERS_FOLDER "/%s in the state folder", uid);
    if (magic[0] != '\0' && memcmp(magic, METER_BOOK_MAGIC, sizeof(magic)) != 0)
        return diag_fail(diag, -EPROTO,
                         METERS_FOLDER
                         "/%s in the state folder is damaged or from a later keyweir; "
                         "remove it, and the sandbox's rates start afresh",
                         uid);

    /* With every block in place, a full disk cannot fault the worker that writes to one. */
    int err = -posix_fallocate(book, 0, sizeof(struct meter_book));
    if (err == 0 && magic[0] == '\0' && pwrite(book, METER_BOOK_MAGIC, sizeof(magic), 0) < 0)
        err = -errno;
    if (err < 0)
        return diag_error(diag, err, "cannot write " METERS_FOLDER "/%s in the state folder", uid);
    return MOVE_FD(book);
}

void meters_remove(const char *state_dir, const char *uid)
{
    AUTO_FD int folder = open_folder(state_dir, false);

    if (folder >= 0)
        unlinkat(folder, uid, 0);
}
