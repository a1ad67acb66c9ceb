#include "userspace/base/secret.h"

#include <string.h>
#include <sys/mman.h>

struct secret {
    size_t size;
    char bytes[];
};

struct secret *secret_new(struct slice bytes)
{
    if (bytes.size > SECRET_MAX_SIZE)
        return NULL;

    size_t mapped = sizeof(struct secret) + bytes.size;
    struct secret *secret =
        mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (secret == MAP_FAILED)
        return NULL;

    if (madvise(secret, mapped, MADV_DONTDUMP) < 0 ||
        madvise(secret, mapped, MADV_WIPEONFORK) < 0) {
        munmap(secret, mapped);
        return NULL;
    }

    secret->size = bytes.size;
    if (bytes.size > 0)
        memcpy(secret->bytes, bytes.data, bytes.size);
    return secret;
}

void secret_free(struct secret *secret)
{
    if (!secret)
        return;

    size_t mapped = sizeof(*secret) + secret->size;
    explicit_bzero(secret, mapped);
    munmap(secret, mapped);
}

struct slice secret_expose(const struct secret *secret)
{
    return (struct slice){secret->bytes, secret->size};
}
