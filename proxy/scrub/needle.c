#include "proxy/scrub/needle.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

#include "userspace/base/hex.h"
#include "userspace/base/wipe.h"

#define BASE64_BITS 6
#define BYTE_BITS 8
#define ESCAPE_SIZE sizeof("\\u0000")

/* A secret may itself hold what looks like an escape, so a text is read with and without each. */
enum reading {
    READS_PERCENT = 1,
    READS_BACKSLASH = 2,
    READS_BOTH = 3,
};

struct unit {
    unsigned char byte;
    size_t size; /* 0 if the text ends inside it */
};

static bool is_alphanumeric(unsigned char byte)
{
    return (unsigned)((byte | ' ') - 'a') <= 'z' - 'a' || (unsigned)(byte - '0') <= '9' - '0';
}

static bool is_token_byte(unsigned char byte)
{
    return is_alphanumeric(byte) || (byte != '\0' && strchr("-_.~+/=", byte));
}

/* Base64 has two alphabets, and a form writes a space as a plus. */
static unsigned char fold(const struct needle *needle, unsigned char byte)
{
    if (needle->is_base64 && byte == '_')
        return '/';
    return byte == (needle->is_base64 ? '-' : ' ') ? '+' : byte;
}

static bool keep(struct needle *needle, struct slice text)
{
    needle->text = malloc(text.size);
    needle->size = text.size;
    needle->is_token = true;

    for (size_t i = 0; needle->text && i < text.size; i++) {
        needle->text[i] = (char)fold(needle, text.data[i]);
        needle->is_token &= is_token_byte(text.data[i]);
    }
    return needle->text != NULL;
}

bool needle_make_plain(struct needle *needle, struct slice secret, size_t anchor)
{
    *needle = (struct needle){.anchor = anchor};
    return keep(needle, secret);
}

bool needle_make_base64(struct needle *needle, struct slice secret, size_t anchor, size_t shift)
{
    size_t size = shift + secret.size;
    AUTO(wiped) char *shifted = calloc(size, 1);
    AUTO(wiped) char *encoded = malloc((size + 2) / 3 * 4 + 1);

    *needle = (struct needle){.anchor = anchor, .is_base64 = true};
    if (!shifted || !encoded)
        return false;

    memcpy(shifted + shift, secret.data, secret.size);
    EVP_EncodeBlock((unsigned char *)encoded, (unsigned char *)shifted, (int)size);

    /* Only the digits that no neighbouring byte has a part in. */
    size_t first = (shift * BYTE_BITS + BASE64_BITS - 1) / BASE64_BITS;
    return keep(needle, (struct slice){encoded + first, size * BYTE_BITS / BASE64_BITS - first});
}

void needle_release(struct needle *needle)
{
    wipe_free(MOVE(needle->text));
}

/* Reads `lead` and two hexadecimal digits, or else the first byte as itself. */
static struct unit read_escape(struct slice text, struct slice lead)
{
    const struct unit itself = {text.data[0], 1};
    size_t size = lead.size + 2;
    int value = 0;

    for (size_t i = 0; i < size; i++) {
        if (i == text.size)
            return (struct unit){0};
        if (i < lead.size ? text.data[i] != lead.data[i] : hex_value(text.data[i]) < 0)
            return itself;
        if (i >= lead.size)
            value = value * 16 + hex_value(text.data[i]);
    }
    return (struct unit){value, size};
}

static bool has_short_escape(char byte)
{
    return byte == '/' || byte == '"' || byte == '\\';
}

static struct unit read_unit(struct slice text, enum reading reading)
{
    if (text.size == 0)
        return (struct unit){0};
    if (text.data[0] == '%' && (reading & READS_PERCENT))
        return read_escape(text, SLICE("%"));
    if (text.data[0] != '\\' || !(reading & READS_BACKSLASH))
        return (struct unit){text.data[0], 1};
    if (text.size > 1 && has_short_escape(text.data[1]))
        return (struct unit){text.data[1], 2};
    return read_escape(text, SLICE("\\u00"));
}

static bool is_in_alphabet(const struct needle *needle, unsigned char byte)
{
    return needle->is_token ? is_token_byte(byte) : byte >= ' ';
}

struct attempt {
    enum needle_fit fit;
    size_t size;
    bool met_escape;
};

static struct attempt try_reading(const struct needle *needle, struct slice text,
                                  enum reading reading, bool ignores_case)
{
    struct attempt attempt = {NEEDLE_ABSENT};
    unsigned difference = 0;

    for (size_t i = 0; i < needle->size; i++) {
        const struct slice rest = {text.data + attempt.size, text.size - attempt.size};
        struct unit unit = read_unit(rest, reading);

        attempt.met_escape |= unit.size != 1 && rest.size > 0;
        if (unit.size == 0) {
            attempt.fit = NEEDLE_UNDECIDED;
            return attempt;
        }

        char byte = (char)fold(needle, unit.byte);
        difference |=
            (unsigned char)(ignores_case ? ascii_lower(byte) ^ ascii_lower(needle->text[i])
                                         : byte ^ needle->text[i]);
        attempt.size += unit.size;

        bool may_tell = i < needle->anchor || (i + 1) % NEEDLE_BLOCK_SIZE == 0;
        if ((may_tell && difference != 0) || !is_in_alphabet(needle, unit.byte))
            return attempt;
    }

    attempt.fit = difference == 0 ? NEEDLE_FOUND : NEEDLE_ABSENT;
    return attempt;
}

enum needle_fit needle_match(const struct needle *needle, struct slice text,
                             struct needle_search search, size_t *size)
{
    for (int reading = READS_BOTH; reading >= 0; reading--) {
        struct attempt attempt = try_reading(needle, text, reading, search.ignores_case);

        *size = attempt.size;
        if (attempt.fit == NEEDLE_FOUND || (attempt.fit == NEEDLE_UNDECIDED && !search.is_whole))
            return attempt.fit;
        if (reading == READS_BOTH && !attempt.met_escape)
            break;
    }
    return NEEDLE_ABSENT;
}

struct opening {
    char bytes[NEEDLE_MAX_ANCHOR + ESCAPE_SIZE];
    size_t size;
    size_t units;
};

struct listing {
    const struct needle *needle;
    void (*visit)(void *context, struct slice opening);
    void *context;
};

enum spelling {
    SPELT_PLAIN,
    SPELT_PERCENT_UPPER,
    SPELT_PERCENT_LOWER,
    SPELT_UNICODE,
    SPELT_BACKSLASH,
    SPELLING_COUNT,
};

/* False if no encoder writes the byte that way. */
static bool spell(struct opening *opening, unsigned char byte, enum spelling spelling)
{
    char *end = opening->bytes + opening->size;

    if ((spelling != SPELT_PLAIN && is_alphanumeric(byte)) ||
        (spelling == SPELT_BACKSLASH && !has_short_escape((char)byte)))
        return false;

    if (spelling == SPELT_PLAIN || spelling == SPELT_BACKSLASH)
        opening->size += snprintf(end, ESCAPE_SIZE, spelling == SPELT_PLAIN ? "%c" : "\\%c", byte);
    else if (spelling == SPELT_UNICODE)
        opening->size += snprintf(end, ESCAPE_SIZE, "\\u00%02x", byte);
    else
        opening->size +=
            snprintf(end, ESCAPE_SIZE, spelling == SPELT_PERCENT_UPPER ? "%%%02X" : "%%%02x", byte);

    opening->units++;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as an anchor is long. */
static void extend(const struct listing *listing, const struct opening *opening)
{
    const struct needle *needle = listing->needle;

    if (opening->units == needle->anchor || opening->size >= NEEDLE_MAX_ANCHOR) {
        listing->visit(listing->context, slice_head((struct slice){opening->bytes, opening->size},
                                                    NEEDLE_MAX_ANCHOR));
        return;
    }

    for (unsigned byte = ' '; byte <= UINT8_MAX; byte++) {
        if (fold(needle, byte) != (unsigned char)needle->text[opening->units])
            continue;

        for (enum spelling spelling = 0; spelling < SPELLING_COUNT; spelling++) {
            struct opening longer = *opening;

            if (spell(&longer, byte, spelling))
                extend(listing, &longer);
        }
    }
}

void needle_list_openings(const struct needle *needle,
                          void (*visit)(void *context, struct slice opening), void *context)
{
    extend(&(struct listing){needle, visit, context}, &(struct opening){0});
}
