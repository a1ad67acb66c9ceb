#include "proxy/claim.h"

#include "proxy/http/head.h"

#define BASE64_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
#define BASE64_BITS 6

/* Longer than any scheme, parameter name or filler ("x-oauth-basic"), shorter than any key. */
#define LONGEST_WORD 16

/* Lenient about padding, as servers are. */
static bool decode_base64(struct slice text, struct buffer *out)
{
    unsigned bits = 0;
    int count = 0;

    while (slice_ends_with(text, SLICE("=")))
        text.size--;

    for (size_t i = 0; i < text.size; i++) {
        ptrdiff_t value = slice_find(SLICE(BASE64_ALPHABET), slice_head(slice_skip(text, i), 1));
        if (value < 0)
            return false;

        bits = bits << BASE64_BITS | (unsigned)value;
        count += BASE64_BITS;
        if (count >= 8) {
            count -= 8;
            buffer_append_byte(out, (char)(bits >> count));
        }
    }
    return !out->failed;
}

static bool split_around(struct slice text, struct slice placeholder, struct claim *claim)
{
    ptrdiff_t start = placeholder.size > 0 ? slice_find(text, placeholder) : -1;
    if (start < 0)
        return false;

    claim->before = slice_head(text, (size_t)start);
    claim->after = slice_skip(text, (size_t)start + placeholder.size);
    return true;
}

/* An e-mail address and a run of lower-case words are names, however long. */
static bool could_be_key(struct slice user)
{
    if (user.size <= LONGEST_WORD || slice_find(user, SLICE("@")) >= 0)
        return false;

    for (size_t i = 0; i < user.size; i++) {
        if ((user.data[i] < 'a' || user.data[i] > 'z') && user.data[i] != '-')
            return true;
    }
    return false;
}

static enum claim_kind read_basic(struct slice placeholder, struct claim *claim)
{
    struct slice pair = buffer_slice(&claim->decoded);
    struct slice password = pair;
    struct slice user;
    bool has_colon = slice_cut(&password, ':', &user);

    if (user.size == 0 && password.size == 0)
        return CLAIM_BLANK;
    if (!split_around(pair, placeholder, claim))
        return CLAIM_FOREIGN;

    bool as_password = has_colon && claim->before.size == user.size + 1 && claim->after.size == 0;
    bool as_user = slice_equal(user, placeholder) && password.size <= LONGEST_WORD;
    if (as_password && could_be_key(user))
        return CLAIM_KEY_AS_USER;
    return as_password || as_user ? CLAIM_PLACEHOLDER : CLAIM_MIXED;
}

static bool is_word(struct slice text)
{
    return http_is_token(text) && text.size <= LONGEST_WORD;
}

/* KEY, or SCHEME KEY, or SCHEME NAME=KEY, with or without quotes. */
static bool stands_alone(const struct claim *claim)
{
    struct slice rest = claim->before;
    struct slice word;

    if (slice_equal(claim->after, SLICE("\"")) && slice_ends_with(rest, SLICE("\"")))
        rest.size--;
    else if (claim->after.size > 0)
        return false;

    if (rest.size == 0)
        return true;
    if (!slice_cut(&rest, ' ', &word) || !is_word(word))
        return false;

    rest = slice_trim(rest);
    return rest.size == 0 || (slice_cut(&rest, '=', &word) && is_word(word) && rest.size == 0);
}

static bool is_bare_scheme(struct slice value)
{
    static const char *const schemes[] = {"", "bearer", "basic", "token", NULL};

    return http_name_is_among(value, schemes);
}

struct claim claim_read(struct slice value, struct slice placeholder)
{
    struct claim claim = {.kind = CLAIM_FOREIGN, .decoded = BUFFER(HTTP_MAX_HEAD_SIZE)};
    struct slice encoded = value;
    struct slice scheme;

    slice_cut(&encoded, ' ', &scheme);
    if (is_bare_scheme(value)) {
        claim.kind = CLAIM_BLANK;
    } else if (split_around(value, placeholder, &claim)) {
        claim.kind = stands_alone(&claim) ? CLAIM_PLACEHOLDER : CLAIM_MIXED;
    } else if (slice_equal_nocase(scheme, SLICE("basic"))) {
        claim.is_basic = true;
        if (decode_base64(slice_trim(encoded), &claim.decoded))
            claim.kind = read_basic(placeholder, &claim);
    }
    return claim;
}

void claim_release(struct claim *claim)
{
    buffer_free(&claim->decoded);
}
