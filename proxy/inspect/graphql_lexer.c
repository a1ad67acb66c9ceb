#include "proxy/inspect/graphql_lexer.h"

#include <ctype.h>
#include <string.h>

#include "proxy/inspect/inquiry.h"
#include "userspace/base/text.h"

#define BLOCK_QUOTE SLICE("\"\"\"")
#define FIXED_ESCAPE_DIGITS 4
#define BRACED_ESCAPE_MAX_DIGITS 8
#define HEXADECIMAL 16
#define FIRST_SURROGATE 0xd800
#define LAST_SURROGATE 0xdfff
#define LAST_CODE_POINT 0x10ffff

bool graphql_text_is_clean(struct slice text)
{
    while (text.size > 0) {
        uint32_t code_point = 0;
        size_t size = text_decode(text, &code_point);

        if (size == 0 ||
            (code_point < ' ' && code_point != '\t' && code_point != '\n' && code_point != '\r'))
            return false;
        text = slice_skip(text, size);
    }
    return true;
}

/* NUL past the end. */
static int byte_at(struct slice text, size_t offset)
{
    return offset < text.size ? (unsigned char)text.data[offset] : '\0';
}

static bool is_among(int byte, const char *bytes)
{
    return byte != '\0' && strchr(bytes, byte);
}

static bool is_name_byte(int byte)
{
    return isalnum(byte) || byte == '_';
}

/* Each of these gives the size of what starts the text, or 0 if it is invalid. */

/* Some lexers end a comment at Unicode's line separators too, and some not at a lone return. */
static size_t measure_comment(struct slice text)
{
    size_t size = 0;

    while (size < text.size && !is_among(text.data[size], "\r\n"))
        size++;

    struct slice comment = slice_head(text, size);
    if (slice_find(comment, SLICE("\u2028")) >= 0 || slice_find(comment, SLICE("\u2029")) >= 0 ||
        slice_find(comment, SLICE("\xc2\x85")) >= 0)
        return 0;
    return byte_at(text, size) == '\r' && byte_at(text, size + 1) != '\n' ? 0 : size;
}

static size_t count_digits(struct slice text, size_t offset, int (*is_digit)(int))
{
    size_t count = 0;

    while (is_digit(byte_at(text, offset + count)))
        count++;
    return count;
}

static size_t measure_escape(struct slice text)
{
    size_t start = strlen("\\u");

    if (is_among(byte_at(text, 1), "\"\\/bfnrt"))
        return start;
    if (byte_at(text, 1) != 'u')
        return 0;
    if (byte_at(text, start) != '{') {
        struct slice escape = slice_head(text, start + FIXED_ESCAPE_DIGITS);

        return count_digits(escape, start, isxdigit) == FIXED_ESCAPE_DIGITS ? escape.size : 0;
    }

    size_t digits = count_digits(text, ++start, isxdigit);
    if (digits == 0 || digits > BRACED_ESCAPE_MAX_DIGITS || byte_at(text, start + digits) != '}')
        return 0;

    /* The brace ends the number. */
    unsigned long value = strtoul(text.data + start, NULL, HEXADECIMAL);
    bool is_surrogate = value >= FIRST_SURROGATE && value <= LAST_SURROGATE;
    return value <= LAST_CODE_POINT && !is_surrogate ? start + digits + 1 : 0;
}

static size_t measure_string(struct slice text)
{
    for (size_t at = 1; at < text.size && !is_among(text.data[at], "\r\n");) {
        if (text.data[at] == '"')
            return at + 1;

        size_t step = text.data[at] == '\\' ? measure_escape(slice_skip(text, at)) : 1;
        if (step == 0)
            return 0;
        at += step;
    }
    return 0;
}

/* Lexers disagree on where it ends after an escaped triple quote, or in a longer run of quotes. */
static size_t measure_block_string(struct slice text)
{
    ptrdiff_t size = slice_find(slice_skip(text, BLOCK_QUOTE.size), BLOCK_QUOTE);
    if (size < 0)
        return 0;

    size_t closer = BLOCK_QUOTE.size + (size_t)size;
    size_t end = closer + BLOCK_QUOTE.size;
    return text.data[closer - 1] == '\\' || byte_at(text, end) == '"' ? 0 : end;
}

static size_t measure_number(struct slice text)
{
    size_t at = text.data[0] == '-';
    size_t digits = count_digits(text, at, isdigit);

    if (digits > 1 && byte_at(text, at) == '0')
        return 0;

    at += digits;
    if (digits > 0 && byte_at(text, at) == '.') {
        digits = count_digits(text, ++at, isdigit);
        at += digits;
    }
    if (digits > 0 && is_among(byte_at(text, at), "eE")) {
        at += 1 + is_among(byte_at(text, at + 1), "+-");
        digits = count_digits(text, at, isdigit);
        at += digits;
    }
    return digits == 0 || is_name_byte(byte_at(text, at)) || byte_at(text, at) == '.' ? 0 : at;
}

static size_t measure_name(struct slice text)
{
    size_t size = 0;

    while (is_name_byte(byte_at(text, size)))
        size++;
    return size;
}

static size_t measure_ignored(struct slice text)
{
    if (is_among(byte_at(text, 0), " \t\r\n,"))
        return 1;
    if (byte_at(text, 0) == '#')
        return measure_comment(text);
    return slice_starts_with(text, UTF8_BOM) ? UTF8_BOM.size : 0;
}

static struct token measure_token(struct slice text)
{
    int first = byte_at(text, 0);

    if (is_among(first, "!$&():=@[]{|}"))
        return (struct token){TOKEN_PUNCTUATOR, slice_head(text, 1)};
    if (slice_starts_with(text, SLICE("...")))
        return (struct token){TOKEN_PUNCTUATOR, slice_head(text, strlen("..."))};
    if (slice_starts_with(text, BLOCK_QUOTE))
        return (struct token){TOKEN_STRING, slice_head(text, measure_block_string(text))};
    if (first == '"')
        return (struct token){TOKEN_STRING, slice_head(text, measure_string(text))};
    if (first == '-' || isdigit(first))
        return (struct token){TOKEN_NUMBER, slice_head(text, measure_number(text))};
    return (struct token){TOKEN_NAME, slice_head(text, measure_name(text))};
}

struct token graphql_take_token(struct slice *rest)
{
    for (size_t size; (size = measure_ignored(*rest)) > 0;)
        *rest = slice_skip(*rest, size);
    if (rest->size == 0)
        return (struct token){TOKEN_END, *rest};

    struct token token = measure_token(*rest);
    *rest = slice_skip(*rest, token.text.size);
    if (token.text.size == 0)
        token.kind = TOKEN_INVALID;
    return token;
}

bool graphql_token_may_split(struct slice text)
{
    struct slice inside = slice_skip(text, BLOCK_QUOTE.size);

    return slice_starts_with(text, BLOCK_QUOTE) &&
           slice_find(slice_head(inside, inside.size - BLOCK_QUOTE.size), SLICE("\"")) >= 0;
}
