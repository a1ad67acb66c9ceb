#include "userspace/policy/storage.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "userspace/policy/host_index.h"

struct block {
    struct block *next;
    max_align_t data[];
};

struct policy *policy_new(void)
{
    AUTO_FREE struct policy *policy = calloc(1, sizeof(*policy));
    if (!policy)
        return NULL;

    policy->storage = calloc(1, sizeof(*policy->storage));
    if (!policy->storage)
        return NULL;

    policy->credentials = policy->storage->credentials;
    policy->ports = policy->storage->ports;
    policy->warnings = policy->storage->warnings;
    return MOVE(policy);
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;

    host_index_clear(policy);
    for (struct block *block = policy->storage->blocks; block;) {
        struct block *next = block->next;

        free(block);
        block = next;
    }
    free(policy->storage);
    free(policy);
}

void *policy_allocate(struct policy *policy, size_t count, size_t size)
{
    if (size > 0 && count > (SIZE_MAX - sizeof(struct block)) / size)
        return NULL;

    struct block *block = calloc(1, sizeof(*block) + count * size);
    if (!block)
        return NULL;

    block->next = policy->storage->blocks;
    policy->storage->blocks = block;
    return block->data;
}

const char *policy_keep(struct policy *policy, struct slice text)
{
    char *copy = policy_allocate(policy, text.size + 1, 1);

    if (copy && text.size > 0)
        memcpy(copy, text.data, text.size);
    return copy;
}

const char *policy_keep_format(struct policy *policy, const char *format, ...)
{
    char text[DIAG_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    return policy_keep(policy, slice_of(text));
}
