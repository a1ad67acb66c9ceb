#include "userspace/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define FIRST_CAPACITY 128

static bool buffer_grow(struct buffer *buffer, size_t needed)
{
    size_t capacity = buffer->capacity ? buffer->capacity * 2 : FIRST_CAPACITY;

    if (capacity < needed)
        capacity = needed;
    if (capacity > buffer->limit)
        capacity = buffer->limit;

    char *data = realloc(buffer->data, capacity + 1);
    if (!data)
        return false;

    data[buffer->size] = '\0';
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (size > buffer->limit - buffer->size)
        buffer->failed = true;
    if (buffer->failed)
        return NULL;

    size_t needed = buffer->size + size;
    if ((!buffer->data || needed > buffer->capacity) && !buffer_grow(buffer, needed)) {
        buffer->failed = true;
        return NULL;
    }
    return buffer->data + buffer->size;
}

void buffer_commit(struct buffer *buffer, size_t size)
{
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
}

/* What it can take without growing. */
static size_t count_spare(const struct buffer *buffer)
{
    size_t most = buffer->capacity < buffer->limit ? buffer->capacity : buffer->limit;

    return buffer->failed || most < buffer->size ? 0 : most - buffer->size;
}

void buffer_append(struct buffer *buffer, struct slice bytes)
{
    if (bytes.size == 0 ||
        (bytes.size > count_spare(buffer) && !buffer_reserve(buffer, bytes.size)))
        return;

    memcpy(buffer->data + buffer->size, bytes.data, bytes.size);
    buffer_commit(buffer, bytes.size);
}

void buffer_append_byte(struct buffer *buffer, char byte)
{
    if (count_spare(buffer) == 0 && !buffer_reserve(buffer, 1))
        return;

    buffer->data[buffer->size] = byte;
    buffer_commit(buffer, 1);
}

void buffer_append_item(struct buffer *buffer, const char *string)
{
    buffer_append(buffer, (struct slice){string, strlen(string) + 1});
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    size_t spare = count_spare(buffer);
    char *end = spare > 0 ? buffer->data + buffer->size : NULL;
    va_list arguments;

    va_start(arguments, format);
    int size = vsnprintf(end, end ? spare + 1 : 0, format, arguments);
    va_end(arguments);

    if (end && size >= 0 && (size_t)size <= spare) {
        buffer_commit(buffer, (size_t)size);
        return;
    }

    /* It may be a secret, and wiping stops at the buffer's size. */
    if (end)
        memset(end, 0, spare);

    buffer->failed |= size < 0;
    char *room = size < 0 ? NULL : buffer_reserve(buffer, (size_t)size);
    if (!room)
        return;

    va_start(arguments, format);
    vsnprintf(room, (size_t)size + 1, format, arguments);
    va_end(arguments);
    buffer_commit(buffer, (size_t)size);
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
    buffer->failed = false;
    if (size >= buffer->size)
        return;

    buffer->size = size;
    buffer->data[size] = '\0';
}

const char *buffer_string(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = BUFFER(buffer->limit);
}
