#include "proxy/grants.h"

#include <bpf/bpf.h>
#include <string.h>

#include "userspace/base/clock.h"
#include "userspace/base/table.h"

#define FIRST_STAND_IN ((GATEWAY_ADDRESS_V4 & GATEWAY_NETWORK_MASK) + 128)
#define MAX_STAND_INS 64

struct row {
    struct grant_key key;
    uint64_t end;
    UT_hash_handle hh;
    char name[];
};

struct grants {
    int map;
    struct rule_set rules;
    struct row *rows;          /* the one given longest ago comes first */
    struct address *loopbacks; /* made on first use */
    size_t loopback_count;
};

struct grants *grants_new(int map, struct rule_set rules)
{
    struct grants *grants = malloc(sizeof(*grants));

    if (grants)
        *grants = (struct grants){map, rules};
    return grants;
}

static void forget(struct grants *grants, struct row *row)
{
    HASH_DELETE(hh, grants->rows, row);
    free(row);
}

static void revoke_oldest(struct grants *grants)
{
    bpf_map_delete_elem(grants->map, &grants->rows->key);
    forget(grants, grants->rows);
}

void grants_free(struct grants *grants)
{
    if (!grants)
        return;

    while (grants->rows)
        revoke_oldest(grants);
    free(grants->loopbacks);
    free(grants);
}

static struct grant_key key_of(const struct grants *grants, const struct grant *grant)
{
    return (struct grant_key){{grants->rules, grant->port, grant->protocol}, grant->address};
}

static struct row *find_row(const struct grants *grants, const struct grant *grant)
{
    struct grant_key key = key_of(grants, grant);
    struct row *row = NULL;

    HASH_FIND(hh, grants->rows, &key, sizeof(key), row);
    return row;
}

int grants_add(struct grants *grants, const struct grant *grant, const struct hostname *name,
               uint64_t end)
{
    struct row *earlier = find_row(grants, grant);

    AUTO_FREE struct row *row = calloc(1, sizeof(*row) + name->size + 1);
    if (!row)
        return -ENOMEM;

    /* An answer from the cache has the same end but for rounding, and costs no system call. */
    bool is_in_force = earlier && earlier->end + NANOSECONDS_PER_SECOND >= end;
    row->key = key_of(grants, grant);
    row->end = is_in_force ? earlier->end : end;
    memcpy(row->name, name->text, name->size);

    if (!earlier && HASH_COUNT(grants->rows) == SANDBOX_MAX_GRANTS)
        revoke_oldest(grants);

    int err = is_in_force ? 0 : bpf_map_update_elem(grants->map, &row->key, &row->end, BPF_ANY);
    if (err < 0)
        return err;

    if (earlier)
        forget(grants, earlier);

    struct row *listed = MOVE(row);
    HASH_ADD(hh, grants->rows, key, sizeof(listed->key), listed);
    return 0;
}

bool grants_find(const struct grants *grants, const struct grant *grant, struct hostname *name,
                 uint64_t *end)
{
    const struct row *row = find_row(grants, grant);
    if (!row)
        return false;

    *end = row->end;
    return hostname_parse(slice_of(row->name), name);
}

bool grants_stand_in(struct grants *grants, const struct address *loopback, struct address *out)
{
    size_t index = 0;

    if (!grants->loopbacks)
        grants->loopbacks = calloc(MAX_STAND_INS, sizeof(*grants->loopbacks));
    if (!grants->loopbacks)
        return false;

    while (index < grants->loopback_count && !address_equal(&grants->loopbacks[index], loopback))
        index++;
    if (index == MAX_STAND_INS)
        return false;

    if (index == grants->loopback_count)
        grants->loopbacks[grants->loopback_count++] = *loopback;
    *out = address_from_v4(FIRST_STAND_IN + (uint32_t)index);
    return true;
}

struct address grants_real_address(const struct grants *grants, const struct address *address)
{
    uint32_t index = ntohl(address->words[3]) - FIRST_STAND_IN;

    return address_is_v4(address) && index < grants->loopback_count ? grants->loopbacks[index]
                                                                    : *address;
}
