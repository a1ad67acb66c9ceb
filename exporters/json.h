/*
 * JSON written straight into a buffer. Commas come by themselves. `key` is plain ASCII, or NULL for
 * an item of an array. Check the buffer's `failed` once, at the end.
 *
 * An event has some eighty members, so these are inline: a constant key then costs a few stores.
 */
#pragma once

#include <string.h>

#include "userspace/base/buffer.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/*
 * Takes any bytes, and adds no quotes. One that is not UTF-8 becomes the four characters \xNN, and
 * whatever could steer a terminal or hide in one becomes a \u escape.
 */
void json_append_escaped(struct buffer *out, struct slice text);

void json_append_digits(struct buffer *out, uint64_t number);

/* As buffer_reserve(). */
ALWAYS_INLINE char *json_reserve(struct buffer *out, size_t size)
{
    bool fits = out->data && !out->failed && size <= out->capacity - out->size;

    return fits ? out->data + out->size : buffer_reserve(out, size);
}

/* As buffer_commit(), up to `end`. */
ALWAYS_INLINE void json_commit(struct buffer *out, char *end)
{
    out->size = (size_t)(end - out->data);
    *end = '\0';
}

ALWAYS_INLINE void json_append_byte(struct buffer *out, char byte)
{
    char *end = json_reserve(out, 1);
    if (!end)
        return;

    *end = byte;
    json_commit(out, end + 1);
}

/* A value, or without a key some members, that are JSON already. */
ALWAYS_INLINE void json_put_raw(struct buffer *out, const char *key, struct slice json)
{
    size_t key_size = key ? strlen(key) : 0;
    char *end = json_reserve(out, strlen(",\"\":") + key_size + json.size);
    if (!end)
        return;

    if (out->size > 0 && end[-1] != '{' && end[-1] != '[')
        *end++ = ',';
    if (key) {
        *end++ = '"';
        end = mempcpy(end, key, key_size);
        *end++ = '"';
        *end++ = ':';
    }
    json_commit(out, json.size > 0 ? mempcpy(end, json.data, json.size) : end);
}

ALWAYS_INLINE void json_begin_object(struct buffer *out, const char *key)
{
    json_put_raw(out, key, SLICE("{"));
}

ALWAYS_INLINE void json_end_object(struct buffer *out)
{
    json_append_byte(out, '}');
}

ALWAYS_INLINE void json_begin_array(struct buffer *out, const char *key)
{
    json_put_raw(out, key, SLICE("["));
}

ALWAYS_INLINE void json_end_array(struct buffer *out)
{
    json_append_byte(out, ']');
}

/* For a string that is made of parts. */
ALWAYS_INLINE void json_begin_text(struct buffer *out, const char *key)
{
    json_put_raw(out, key, SLICE("\""));
}

ALWAYS_INLINE void json_end_text(struct buffer *out)
{
    json_append_byte(out, '"');
}

ALWAYS_INLINE void json_put_text(struct buffer *out, const char *key, struct slice text)
{
    json_begin_text(out, key);
    json_append_escaped(out, text);
    json_end_text(out);
}

ALWAYS_INLINE void json_put_string(struct buffer *out, const char *key, const char *string)
{
    json_put_text(out, key, (struct slice){string, string ? strlen(string) : 0});
}

/* Leaves the member out if the text is empty. */
ALWAYS_INLINE void json_put_optional(struct buffer *out, const char *key, struct slice text)
{
    if (text.size > 0)
        json_put_text(out, key, text);
}

ALWAYS_INLINE void json_put_number(struct buffer *out, const char *key, uint64_t number)
{
    json_put_raw(out, key, SLICE(""));
    if (number < 10)
        json_append_byte(out, (char)('0' + number));
    else
        json_append_digits(out, number);
}

/* Writes true, or leaves the member out. */
ALWAYS_INLINE void json_put_flag(struct buffer *out, const char *key, bool flag)
{
    if (flag)
        json_put_raw(out, key, SLICE("true"));
}
