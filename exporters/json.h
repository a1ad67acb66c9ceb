/*
 * JSON written straight into a buffer. Commas come by themselves. `key` is plain ASCII, or NULL for
 * an item of an array. Check the buffer's `failed` once, at the end.
 */
#pragma once

#include "userspace/base/buffer.h"

void json_begin_object(struct buffer *out, const char *key);
void json_end_object(struct buffer *out);
void json_begin_array(struct buffer *out, const char *key);
void json_end_array(struct buffer *out);

/*
 * Takes any bytes. One that is not UTF-8 becomes the four characters \xNN, and whatever could steer
 * a terminal or hide in one becomes a \u escape.
 */
void json_put_text(struct buffer *out, const char *key, struct slice text);
void json_put_string(struct buffer *out, const char *key, const char *string);

/* Leaves the member out if the text is empty. */
void json_put_optional(struct buffer *out, const char *key, struct slice text);

void json_put_number(struct buffer *out, const char *key, uint64_t number);

/* Writes true, or leaves the member out. */
void json_put_flag(struct buffer *out, const char *key, bool flag);

/* A value, or without a key some members, that are JSON already. */
void json_put_raw(struct buffer *out, const char *key, struct slice json);
