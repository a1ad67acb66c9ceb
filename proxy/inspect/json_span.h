/*
 * Finds the values in a JSON text without decoding them, so that the rest can stay byte for byte as
 * it was. It checks no syntax: in a text that is not JSON it finds something else, or nothing.
 */
#pragma once

#include <jansson.h>

#include "userspace/base/json.h"

#define JSON_STRICT_MAX_DEPTH 128
#define JSON_STRICT_MAX_VALUES 100000

/* What is inside an object or an array, by its `opener`; or nothing if the value is not one. */
struct slice json_span_enter(struct slice value, char opener);

/* The items of a batch: those of an array, or else the value itself. */
struct slice json_span_batch(struct slice value);

/* Takes the next item of an array. */
bool json_span_next(struct slice *rest, struct slice *value);

/* Takes the next member of an object. The key comes with its quotes. */
bool json_span_next_member(struct slice *rest, struct slice *key, struct slice *value);

/* Is it this string, written with or without escapes? */
bool json_span_is(struct slice value, const char *string);

/* The first member of that name, or the empty slice. */
struct slice json_span_member(struct slice object, const char *name);

/* The value if it is a string or a number of at most `most` bytes; or NULL. */
json_t *json_span_load_scalar(struct slice value, size_t most);

/*
 * Decodes a text only if every parser must read it alike, and only within bounded memory. Otherwise
 * it gives NULL, and a static `problem`.
 */
json_t *json_load_strictly(struct slice text, const char **problem);

/* Has the object a key that is not one of `names`, but that a decoder could take for one? */
bool json_has_key_variant(const json_t *object, const char *const *names);

/* Has it a key that is not exactly one of `names`? */
bool json_has_other_key(const json_t *object, const char *const *names);
