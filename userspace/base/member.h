/* Reaching into JSON that may have any shape. */
#pragma once

#include <jansson.h>

#include "userspace/base/slice.h"

/* What is at a dotted path such as "policy.hash": NULL, or the empty slice, if nothing is. */
json_t *member_at(const json_t *object, const char *path);
struct slice member_text(const json_t *object, const char *path);

/* 0 for anything but a positive integer. */
uint64_t member_count(const json_t *object, const char *path);
