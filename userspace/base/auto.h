/* Ownership that shows at the declaration: a variable releases what it holds when its scope ends.
 */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, format_index + 1)))

/* `AUTO(policy) struct policy *policy` works once DEFINE_AUTO(policy, ...) has said how. */
#define AUTO(name) __attribute__((cleanup(name##_release_auto)))
#define DEFINE_AUTO(name, pointer_type, release) \
    static inline void name##_release_auto(pointer_type *owner) \
    { \
        if (*owner) \
            release(*owner); \
    }

#define AUTO_FREE __attribute__((cleanup(pointer_release)))
#define AUTO_FD __attribute__((cleanup(fd_close)))

/* Hands the value to a new owner. */
#define MOVE(owner) \
    __extension__({ \
        __typeof__(owner) moved = (owner); \
        (owner) = NULL; \
        moved; \
    })
#define MOVE_FD(owner) fd_take(&(owner))

static inline void pointer_release(void *owner)
{
    free(*(void **)owner);
}

/* Closes the descriptor unless it is negative, and sets it to -1. Keeps errno. */
static inline void fd_close(int *owner)
{
    int saved = errno;

    if (*owner >= 0)
        close(*owner);
    *owner = -1;
    errno = saved;
}

static inline int fd_take(int *owner)
{
    int fd = *owner;

    *owner = -1;
    return fd;
}
