#include "userspace/verify/line_claim.h"

#include <string.h>

#include "exporters/trail.h"
#include "userspace/base/random.h"
#include "userspace/verify/line_shape.h"

/* All that precedes the metadata is numbers and the activity's name. */
#define HEADING_MAX_SIZE 512
#define METADATA_START "{\"event_code\":\""

static bool skip_past(struct slice *rest, size_t within, struct slice text)
{
    ptrdiff_t offset = slice_find(slice_head(*rest, within), text);

    *rest = slice_skip(*rest, offset < 0 ? SIZE_MAX : (size_t)offset + text.size);
    return offset >= 0;
}

/* The rest of a string that needs no escapes. */
static bool take_word(struct slice *rest, struct slice *word)
{
    return slice_cut(rest, '"', word) && word->size > 0 && word->size <= TRAIL_MAX_TEXT_SIZE &&
           !memchr(word->data, '\\', word->size);
}

static bool take_log(struct slice *rest, enum log_kind *log)
{
    struct slice name;

    if (!slice_take(rest, SLICE(",\"log_name\":\"")) || !take_word(rest, &name))
        return false;

    for (*log = 0; *log < LOG_KIND_COUNT; (*log)++) {
        if (slice_equal(name, slice_of(log_names[*log])))
            return true;
    }
    return false;
}

static bool take_sequence(struct slice *rest, uint64_t *sequence)
{
    struct slice digits;

    if (!slice_take(rest, SLICE(",\"sequence\":")))
        return false;

    struct slice after = *rest;
    slice_cut(&after, ',', &digits);
    *rest = slice_skip(*rest, digits.size);
    return slice_to_number(digits, INT64_MAX, sequence) && *sequence > 0;
}

/* A consumer drops duplicates by `uid`, so a line with another's could displace that event. */
static bool has_own_uid(const struct line_claim *claim, struct slice rest)
{
    struct slice digits;
    uint64_t number = 0;

    if (!slice_take(&rest, SLICE(",\"uid\":\"")) || !slice_take(&rest, claim->record) ||
        !slice_take(&rest, SLICE(":")) || !slice_take(&rest, slice_of(log_names[claim->log])) ||
        !slice_take(&rest, SLICE(":")))
        return false;

    return claim->log == LOG_KIND_DELIVERY ||
           (slice_cut(&rest, '"', &digits) && slice_to_number(digits, INT64_MAX, &number) &&
            number == claim->sequence);
}

/* Is what has been read, up to `rest`, what any other reader would find? */
static bool is_unambiguous(const struct line_claim *claim, struct slice rest)
{
    const char *metadata = memchr(claim->line.data + 1, '{', claim->line.size - 1);

    return metadata + strlen(METADATA_START) == claim->code.data && has_own_uid(claim, rest) &&
           line_shape_of(claim->line) == LINE_WHOLE;
}

static enum claim_state judge_link(struct chainer *chainer, struct line_claim *claim)
{
    struct slice covered;

    int err = chain_read(claim->line, &claim->link, &covered);
    if (err == 0 && chain_hash_is_right(chainer, &claim->link, covered))
        return CLAIM_INTACT;

    claim->link = (struct chain_link){0};
    if (err == -EPROTONOSUPPORT)
        return CLAIM_UNKNOWN_VERSION;
    return err == -ENOENT ? CLAIM_UNCHAINED : CLAIM_EDITED;
}

bool line_claim_read(struct chainer *chainer, struct slice line, struct line_claim *claim)
{
    struct slice rest = line;

    *claim = (struct line_claim){line};
    if (!slice_starts_with(line, SLICE("{")) || !slice_ends_with(line, SLICE("}")) ||
        !skip_past(&rest, HEADING_MAX_SIZE, SLICE(",\"metadata\":" METADATA_START)) ||
        !take_word(&rest, &claim->code) || !slice_take(&rest, SLICE(",\"correlation_uid\":\"")) ||
        !take_word(&rest, &claim->record) || !take_log(&rest, &claim->log))
        return false;
    if (claim->log == LOG_KIND_DELIVERY)
        return is_unambiguous(claim, rest);
    if (!take_sequence(&rest, &claim->sequence))
        return false;

    claim->state = judge_link(chainer, claim);

    /* A line that was torn has no link, or a part of one that lacks the closing braces. */
    if (claim->state == CLAIM_UNCHAINED)
        return is_unambiguous(claim, rest) && line_claim_parse(claim, NULL);
    if (claim->state == CLAIM_INTACT)
        return is_unambiguous(claim, rest);
    return slice_ends_with(line, SLICE("}}}"));
}

bool line_claim_parse(const struct line_claim *claim, json_t **out)
{
    json_auto_t *event = json_loadb(claim->line.data, claim->line.size,
                                    JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);

    if (out)
        *out = json_incref(event);
    return event != NULL;
}

struct slice line_claim_sandbox(const struct line_claim *claim)
{
    struct slice rest = claim->line;
    struct slice name;

    skip_past(&rest, SIZE_MAX, SLICE(",\"unmapped\":{\"sandbox\":\""));
    slice_cut(&rest, '"', &name);
    return slice_head(name, TRAIL_MAX_TEXT_SIZE);
}

uint64_t line_claim_fingerprint(const struct line_claim *claim)
{
    static uint64_t key[2];
    const struct chain_link *link = &claim->link;

    if (key[0] == 0 && key[1] == 0)
        random_fill(key, sizeof(key));

    /* The hash stands for all of a line that has nothing after it. */
    bool is_summed_up = claim->state == CLAIM_INTACT && !link->is_signed;
    struct slice bytes = is_summed_up ? SLICE_OF_OBJECT(link->hash) : claim->line;
    return table_hash_with(key, bytes.data, bytes.size) ?: 1;
}
