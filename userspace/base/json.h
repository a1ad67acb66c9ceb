/* Between jansson's values, which must be UTF-8, and the kernel's names, which need not be. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "userspace/base/slice.h"

/* For people: the text as text_escape() writes it. NULL without memory. */
json_t *json_shown(const char *text);

/* For storing: the bytes, with '%' and all but printable ASCII as %XX. NULL without memory. */
json_t *json_bytes(struct slice bytes);

/* Undoes that into `out`, and adds no NUL. Gives the size; -1 if it is no such string, or does not
 * fit. */
ssize_t json_read_bytes(const json_t *string, void *out, size_t capacity);

/* A time since 1970, as RFC 3339 has it. */
json_t *json_time(uint64_t milliseconds);

/* Takes the value, which may be NULL, and gives its compact text to free(); or NULL. */
char *json_text_new(json_t *value);

/* All of a string, NULs too. Any other value gives the empty slice. */
static inline struct slice json_string_slice(const json_t *string)
{
    return (struct slice){json_string_value(string), json_string_length(string)};
}

/* For the "s?" and "s*" of json_pack(), and for whatever else takes NULL for none. */
static inline const char *unless_empty(const char *text)
{
    return text[0] ? text : NULL;
}

/* Members of an object. One that is missing or of another type gives "", 0 or false. */
static inline const char *json_get_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static inline uint64_t json_get_count(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static inline bool json_get_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}
