/* Every path that a server, or a chain of servers, could make of the one that a request sent. */
#pragma once

#include "userspace/base/auto.h"
#include "userspace/base/slice.h"

#define READINGS_MAX 128

/*
 * The first is the path as sent, but with upper-case hex digits and with bytes outside ASCII
 * percent-encoded. The others come from it by any number of rewrites in any order. Each starts with
 * a slash and is there once.
 */
struct readings {
    struct slice paths[READINGS_MAX];
    size_t count;
};

#define AUTO_READINGS __attribute__((cleanup(readings_free)))

/* `path` starts with a slash and has no query; `readings` is empty. -E2BIG past READINGS_MAX. */
MUST_CHECK int readings_collect(struct slice path, struct readings *readings);
void readings_free(struct readings *readings);

/* Writes `text` with its escapes decoded, which is never longer, and returns that size. */
size_t percent_decode(struct slice text, char *out);
