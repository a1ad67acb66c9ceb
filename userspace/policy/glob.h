/* Patterns over slash-separated segments: `*` is within one, and `**` is any number of them. */
#pragma once

#include "userspace/base/slice.h"

/*
 * Both start with a slash. Each step takes one from `budget`. Once that is below zero the answer
 * is false and means nothing.
 */
bool glob_match(struct slice pattern, struct slice path, bool fold_case, long *budget);

/* True only if `wide` matches every path that `narrow` does. It can miss contrived cases. */
bool glob_covers(struct slice wide, struct slice narrow, bool fold_case, long *budget);

/* For names without segments: `*` is any text. If the name is a pattern, this says if it is
 * covered. */
bool glob_match_name(struct slice pattern, struct slice name, long *budget);
