#include "userspace/policy/limit.h"

#include <string.h>

#define KEY_PREFIX "limits."
#define MEBI (KIBI * KIBI)
#define LARGEST_SIZE (KIBI * MEBI * MEBI)

const char *const limit_keys[LIMIT_COUNT + 1] = {
    [LIMIT_TTL] = KEY_PREFIX "ttl",       [LIMIT_CPU] = KEY_PREFIX "cpu",
    [LIMIT_MEMORY] = KEY_PREFIX "memory", [LIMIT_PIDS] = KEY_PREFIX "pids",
    [LIMIT_DISK] = KEY_PREFIX "disk",
};

/* The least `cpu` and the most `pids` are the kernel's. */
static const struct {
    enum quantity_kind kind;
    uint64_t least;
    uint64_t most;
    const char *reminder;
} ranges[LIMIT_COUNT] = {
    [LIMIT_TTL] = {QUANTITY_DURATION, 100, 365 * MILLISECONDS_PER_DAY, ""},
    [LIMIT_CPU] = {QUANTITY_CORES, 10, 1024ull * MILLICORES_PER_CORE,
                   " (a plain number is cores, and 500m is half of one)"},
    [LIMIT_MEMORY] = {QUANTITY_SIZE, 4 * MEBI, LARGEST_SIZE, " (a plain number is bytes)"},
    [LIMIT_PIDS] = {QUANTITY_COUNT, 1, 4 * MEBI, ""},
    [LIMIT_DISK] = {QUANTITY_SIZE, 64 * KIBI, LARGEST_SIZE, " (a plain number is bytes)"},
};

const char *limit_name(enum limit limit)
{
    return limit_keys[limit] + strlen(KEY_PREFIX);
}

struct quantity_text limit_format(enum limit limit, uint64_t amount)
{
    return quantity_format(ranges[limit].kind, amount);
}

int limit_parse(enum limit limit, struct slice text, uint64_t *amount, struct diag *diag)
{
    if (slice_equal(text, SLICE("0")) || slice_equal(text, SLICE("-1")))
        return diag_fail(diag, -EINVAL, "it must be positive; for no limit, remove the key");

    int err = quantity_parse(ranges[limit].kind, text, amount, diag);
    if (err < 0 || (*amount >= ranges[limit].least && *amount <= ranges[limit].most))
        return err;

    return diag_fail(diag, -EINVAL, "it must be from %s to %s%s",
                     limit_format(limit, ranges[limit].least).text,
                     limit_format(limit, ranges[limit].most).text, ranges[limit].reminder);
}
