#include "exporters/json.h"

#include <string.h>

#include "userspace/base/text.h"

#define PUNCTUATION_SIZE (sizeof(",\"\":") - 1)
#define NUMBER_SIZE (sizeof("18446744073709551615") - 1)

static void put_key(struct buffer *out, const char *key)
{
    size_t key_size = key ? strlen(key) : 0;
    char *start = buffer_reserve(out, key_size + PUNCTUATION_SIZE);
    char *end = start;
    if (!start)
        return;

    if (out->size > 0 && start[-1] != '{' && start[-1] != '[')
        *end++ = ',';
    if (key) {
        *end++ = '"';
        end = mempcpy(end, key, key_size);
        *end++ = '"';
        *end++ = ':';
    }
    buffer_commit(out, (size_t)(end - start));
}

void json_begin_object(struct buffer *out, const char *key)
{
    json_put_raw(out, key, SLICE("{"));
}

void json_end_object(struct buffer *out)
{
    buffer_append_byte(out, '}');
}

void json_begin_array(struct buffer *out, const char *key)
{
    json_put_raw(out, key, SLICE("["));
}

void json_end_array(struct buffer *out)
{
    buffer_append_byte(out, ']');
}

static bool is_plain(char byte)
{
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

/* Controls, and the blocks that hold the direction marks and the characters without width. */
static bool is_unprintable(uint32_t code_point)
{
    return code_point <= 0x9f || code_point == 0x061c || code_point == 0xfeff ||
           (code_point >= 0x2000 && code_point <= 0x206f);
}

/* Writes the first character, which is not plain, and returns its size. */
static size_t put_special(struct buffer *out, struct slice text)
{
    static const char originals[] = "\"\\\n\r\t";
    static const char letters[] = "\"\\nrt";
    const char *original = memchr(originals, text.data[0], sizeof(originals) - 1);
    uint32_t code_point = 0;
    size_t size = text_decode(text, &code_point);

    if (size == 0) {
        buffer_format(out, "\\\\x%02x", (unsigned char)text.data[0]);
        return 1;
    }

    if (original) {
        buffer_append_byte(out, '\\');
        buffer_append_byte(out, letters[original - originals]);
    } else if (is_unprintable(code_point)) {
        buffer_format(out, "\\u%04x", code_point);
    } else {
        buffer_append(out, slice_head(text, size));
    }
    return size;
}

void json_put_text(struct buffer *out, const char *key, struct slice text)
{
    json_put_raw(out, key, SLICE("\""));

    while (text.size > 0) {
        size_t size = 0;

        while (size < text.size && is_plain(text.data[size]))
            size++;
        if (size > 0)
            buffer_append(out, slice_head(text, size));
        else
            size = put_special(out, text);
        text = slice_skip(text, size);
    }

    buffer_append_byte(out, '"');
}

void json_put_string(struct buffer *out, const char *key, const char *string)
{
    json_put_text(out, key, slice_of(string));
}

void json_put_optional(struct buffer *out, const char *key, struct slice text)
{
    if (text.size > 0)
        json_put_text(out, key, text);
}

void json_put_number(struct buffer *out, const char *key, uint64_t number)
{
    char digits[NUMBER_SIZE];
    size_t start = sizeof(digits);

    do {
        digits[--start] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);

    json_put_raw(out, key, (struct slice){digits + start, sizeof(digits) - start});
}

void json_put_flag(struct buffer *out, const char *key, bool flag)
{
    if (flag)
        json_put_raw(out, key, SLICE("true"));
}

void json_put_raw(struct buffer *out, const char *key, struct slice json)
{
    put_key(out, key);
    buffer_append(out, json);
}
