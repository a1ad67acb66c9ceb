#include "proxy/budget.h"

#include <sys/param.h>

#include "userspace/base/clock.h"
#include "userspace/policy/rule_walk.h"

/* One thing that a request draws on. */
struct draw {
    uint64_t key;
    struct rate rate;
    uint64_t amount;
    uint64_t to_come; /* it must fit too, but is counted as it is sent */
    enum reason reason;
    const char *rule;
};

struct keys {
    uint64_t items[POLICY_MAX_RATES];
    size_t count;
};

static uint64_t upload_key(const struct egress_entry *entry)
{
    return ~entry->own.digest;
}

static void add_key(struct keys *keys, uint64_t key, struct rate rate)
{
    if (rate.amount > 0 && keys->count < ARRAY_SIZE(keys->items))
        keys->items[keys->count++] = key;
}

static bool add_keys(void *keys, const struct egress_entry *entry, const struct rule *rule)
{
    add_key(keys, rule->digest, rule->rate);
    if (rule == &entry->own)
        add_key(keys, upload_key(entry), entry->upload);
    return false;
}

void budget_take_up(struct meter_book *book, const struct policy *policy)
{
    struct keys keys = {0};

    policy_walk_rules(policy, add_keys, &keys);
    meter_book_make_room(book, keys.items, keys.count);
}

static uint64_t size_of_fields(const struct http_fields *fields)
{
    uint64_t size = 0;

    for (size_t i = 0; i < fields->count; i++)
        size += fields->items[i].name.size + fields->items[i].value.size;
    return size;
}

static struct draw draw_upload(const struct egress_entry *entry, uint64_t size, uint64_t to_come)
{
    return (struct draw){upload_key(entry), entry->upload,          size,
                         to_come,           REASON_UPLOAD_EXCEEDED, entry->id};
}

/* The one with the longest wait refuses, so that a client who waits that long finds room in all. */
static bool settle(struct meter_book *book, const struct draw *draws, size_t count, bool spends,
                   struct outcome *refusal)
{
    uint64_t now = count > 0 ? clock_now() / NANOSECONDS_PER_MILLISECOND : 0;
    const struct draw *worst = NULL;
    uint64_t longest = 0;

    for (const struct draw *draw = draws; draw < draws + count; draw++) {
        const struct meter *meter = meter_find(book, draw->key, draw->rate, now);
        uint64_t wait = meter_wait(meter, draw->rate, draw->amount + draw->to_come, now);

        worst = wait > longest ? draw : worst;
        longest = MAX(longest, wait);
    }

    if (worst) {
        bool never_fits = worst->amount + worst->to_come > worst->rate.amount;

        *refusal = outcome_denied(worst->reason,
                                  never_fits ? "this request alone is more than it allows" : NULL);
        refusal->rule = worst->rule;
        refusal->retry_after = (longest + MILLISECONDS_PER_SECOND - 1) / MILLISECONDS_PER_SECOND;
        return false;
    }

    for (const struct draw *draw = draws; spends && draw < draws + count; draw++)
        meter_add(meter_find(book, draw->key, draw->rate, now), draw->amount);
    return true;
}

bool budget_admit(struct meter_book *book, const struct verdict *verdict,
                  const struct http_head *request, size_t read_ahead, bool spends,
                  struct outcome *refusal)
{
    struct draw draws[VERDICT_MAX_DUTIES + 1];
    size_t count = 0;

    for (size_t i = 0; i < verdict->duty_count; i++) {
        const struct rule *rule = verdict->duties[i].rule;

        if (rule->rate.amount > 0)
            draws[count++] =
                (struct draw){rule->digest,         rule->rate, verdict->duties[i].count, 0,
                              REASON_RATE_EXCEEDED, rule->id};
    }

    /* A head can carry data as well as a body can. */
    if (verdict->entry && verdict->entry->upload.amount > 0)
        draws[count++] = draw_upload(
            verdict->entry,
            request->method.size + request->target.size + size_of_fields(&request->fields),
            request->has_body ? (uint64_t)MAX(request->length, (int64_t)read_ahead) : 0);

    return settle(book, draws, count, spends, refusal);
}

bool budget_spend_upload(struct meter_book *book, const struct egress_entry *entry,
                         const struct http_piece *piece, struct outcome *refusal)
{
    if (entry->upload.amount == 0)
        return true;

    struct draw draw = draw_upload(entry, piece->data.size + size_of_fields(&piece->trailers), 0);
    return draw.amount == 0 || settle(book, &draw, 1, true, refusal);
}
