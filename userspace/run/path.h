/* Absolute paths, as strings and as places to open without following links. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "userspace/base/auto.h"

struct path {
    char text[PATH_MAX];
};

/* -ENAMETOOLONG if it does not fit. */
MUST_CHECK PRINTF_LIKE(2) int path_format(struct path *path, const char *format, ...);

/* `~` is `home`, and a relative path starts at `base`. It drops "." and repeated slashes. */
MUST_CHECK int path_absolute(struct path *path, const char *given, const char *base,
                             const char *home);

/* What follows `folder` in `path`: "" or "/...". NULL unless `path` is `folder` or lies within it.
 */
const char *path_below(const char *path, const char *folder);

/* Drops the last name. The root stays. */
void path_up(struct path *path);

/* As openat(), but -ELOOP if any part of the path is a link. It sets errno too. */
MUST_CHECK int path_open(int folder, const char *path, int flags, mode_t mode);

struct path_maker {
    bool is_folder; /* what the last name is to be; the others are folders */
    mode_t mode;    /* of the folders */
    uid_t uid;      /* of whatever is made, or -1 for the owner of the folder that it is made in */
    gid_t gid;
};

/* Opens `path` beneath `root` with O_PATH, following no link, and makes whatever is missing. */
MUST_CHECK int path_make(int root, const char *path, const struct path_maker *maker);
