#include "proxy/pool.h"

#include "proxy/http/h1_origin.h"
#include "userspace/base/table.h"

struct pooled {
    struct pool *pool;
    struct destination destination;
    struct address address;
    struct wire *wire;
    struct pooled *prev;
    struct pooled *next;
};

struct pool {
    const struct proxy_limits *limits;
    struct pooled *idle; /* the most recently used first */
    size_t idle_count;
};

struct pool *pool_new(const struct proxy_limits *limits)
{
    struct pool *pool = calloc(1, sizeof(*pool));

    if (pool)
        pool->limits = limits;
    return pool;
}

static void hang_up(struct pooled *pooled)
{
    wire_free(pooled->wire);
    free(pooled);
}

static void unlist(struct pool *pool, struct pooled *pooled)
{
    DL_DELETE(pool->idle, pooled);
    pool->idle_count--;
}

static void retire(struct pool *pool, struct pooled *pooled)
{
    unlist(pool, pooled);
    wire_shut_down(pooled->wire, true);
    hang_up(pooled);
}

void pool_free(struct pool *pool)
{
    while (pool && pool->idle)
        retire(pool, pool->idle);
    free(pool);
}

/* Whatever an idle origin sends belongs to no request, and would pass for the next one's answer. */
static void on_idle_wire(void *context)
{
    struct pooled *pooled = context;

    if (pooled->wire->expired || !wire_is_quiet(pooled->wire))
        retire(pooled->pool, pooled);
}

static void on_stream_closed(void *context, unsigned reusable_ms)
{
    struct pooled *pooled = context;
    struct pool *pool = pooled->pool;
    unsigned longest = pool->limits->origin_idle_ms;

    if (reusable_ms == 0 || !wire_is_quiet(pooled->wire)) {
        hang_up(pooled);
        return;
    }

    pooled->wire->waker = (struct waker){on_idle_wire, pooled};
    wire_set_deadline(pooled->wire, reusable_ms < longest ? reusable_ms : longest);
    DL_PREPEND(pool->idle, pooled);
    if (++pool->idle_count > pool->limits->idle_origins)
        retire(pool, pool->idle->prev);
}

static struct http_stream *open_stream(struct pooled *pooled)
{
    struct http_stream *stream = h1_origin_open(pooled->wire, on_stream_closed, pooled);

    if (!stream)
        hang_up(pooled);
    return stream;
}

static bool same_destination(const struct destination *left, const struct destination *right)
{
    return left->port == right->port && left->protocol == right->protocol &&
           hostname_equal(&left->host, &right->host);
}

struct http_stream *pool_take(struct pool *pool, const struct destination *destination,
                              struct address *address)
{
    struct pooled *pooled;
    struct pooled *next;

    DL_FOREACH_SAFE(pool->idle, pooled, next) {
        if (!same_destination(&pooled->destination, destination))
            continue;

        /* The loop may not have seen a close yet, and a write could not be tried again. */
        if (!wire_is_quiet(pooled->wire)) {
            retire(pool, pooled);
            continue;
        }

        unlist(pool, pooled);
        wire_clear_deadline(pooled->wire);
        *address = pooled->address;
        return open_stream(pooled);
    }
    return NULL;
}

struct http_stream *pool_adopt(struct pool *pool, const struct destination *destination,
                               const struct address *address, struct wire *wire)
{
    struct pooled *pooled = malloc(sizeof(*pooled));
    if (!pooled) {
        wire_free(wire);
        return NULL;
    }

    *pooled = (struct pooled){pool, *destination, *address, wire};
    return open_stream(pooled);
}
