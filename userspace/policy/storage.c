#include "userspace/policy/storage.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "userspace/policy/host_index.h"
#include "userspace/policy/ports.h"

#define FIRST_PORT_CAPACITY 8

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

    policy->warnings = policy->storage->warnings;
    policy->approval_timeout = APPROVAL_DEFAULT_TIMEOUT_MS;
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

int policy_reserve_credentials(struct policy *policy, size_t count)
{
    struct policy_storage *storage = policy->storage;

    storage->credential_capacity = MIN(count, POLICY_MAX_CREDENTIALS);
    storage->credentials =
        policy_allocate(policy, storage->credential_capacity, sizeof(*storage->credentials));
    policy->credentials = storage->credentials;
    return storage->credentials ? 0 : -ENOMEM;
}

static int add_to_list(struct policy *policy, struct port_list *list, uint16_t port)
{
    if (list->ports && ports_add(list->ports, &list->count, list->capacity, port))
        return 0;

    size_t capacity = MAX(2 * list->capacity, FIRST_PORT_CAPACITY);
    uint16_t *ports = policy_allocate(policy, capacity, sizeof(*ports));
    if (!ports)
        return -ENOMEM;

    if (list->ports)
        memcpy(ports, list->ports, list->count * sizeof(*ports));
    *list = (struct port_list){ports, list->count, capacity};
    ports_add(ports, &list->count, capacity, port);
    return 0;
}

int policy_add_port(struct policy *policy, enum protocol protocol, uint16_t port)
{
    struct policy_storage *storage = policy->storage;

    int err = add_to_list(policy, &storage->ports, port)
                  ?: add_to_list(policy, &storage->spoken[protocol], port);
    policy->ports = storage->ports.ports;
    policy->port_count = storage->ports.count;
    return err;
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
