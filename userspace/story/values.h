/* An event's texts and times, brought within bounds. */
#pragma once

#include <jansson.h>

#include "userspace/base/slice.h"

#define STORY_TEXT_MAX_SIZE 512

/* Milliseconds since 1970, within what a calendar can show. */
uint64_t story_time_of(const json_t *event);

/* A copy to free(), or NULL. It is cut at the limit, with an ellipsis, and a NUL is spelt out. */
char *story_text_copy(struct slice text);

/* Likewise as a JSON string, or NULL for an empty text. */
json_t *story_text_json(struct slice text);

/* Mixes a text into a digest whose key no sandbox knows. */
uint64_t story_digest(uint64_t digest, struct slice text);

/* A new array of the objects, by their `time` and then as they were. NULL without memory. */
json_t *story_sort_by_time(const json_t *values);
