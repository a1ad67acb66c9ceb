/*
 * Bytes that grow up to a limit. An append that does not fit adds nothing and sets `failed`, and
 * later ones are ignored, so that a caller can build a whole text and check once.
 */
#pragma once

#include "userspace/base/auto.h"
#include "userspace/base/slice.h"

struct buffer {
    char *data; /* NULL, or terminated after `size` bytes */
    size_t size;
    size_t capacity;
    size_t limit;
    bool failed;
};

#define BUFFER(most) ((struct buffer){.limit = (most)})
#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))

void buffer_append(struct buffer *buffer, struct slice bytes);
void buffer_append_byte(struct buffer *buffer, char byte);
PRINTF_LIKE(2) void buffer_format(struct buffer *buffer, const char *format, ...);

/* Appends the string with its NUL: a list that slice_cut() takes apart, leaving each terminated. */
void buffer_append_item(struct buffer *buffer, const char *string);

/* Room for `size` more bytes, or NULL. buffer_commit() then counts those that were written. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_commit(struct buffer *buffer, size_t size);

/* Keeps the first `size` bytes and the memory, and clears `failed`. */
void buffer_truncate(struct buffer *buffer, size_t size);

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->data, buffer->size};
}

/* Never NULL. */
const char *buffer_string(const struct buffer *buffer);

/* Leaves it empty and usable, with its limit. */
void buffer_free(struct buffer *buffer);
