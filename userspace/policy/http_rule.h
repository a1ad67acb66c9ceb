/* One item of an entry's `http`, and how a list of them judges a request. */
#pragma once

#include "userspace/policy/judge.h"
#include "userspace/policy/methods.h"

struct http_rule {
    struct rule rule;
    const char *methods; /* "*", or upper-case names with commas between */

    /* The readings of the path pattern. The first is the one that was written, and a string. */
    const struct slice *patterns;
    size_t pattern_count;
};

/* Appends "allow GET /path", escaped for a terminal. */
void http_rule_describe(const struct http_rule *rule, struct buffer *out);

/*
 * No rule sees inside a WebSocket, so only one that names it opens one. An origin may serve the
 * handshake as the GET that it is, so a denial of GET covers it.
 */
bool http_rule_has_method(const struct http_rule *rule, struct slice method);

/* `methods` is complete; `path` starts with a slash and has no query. */
struct verdict http_rules_judge(const struct egress_entry *entry, const struct methods *methods,
                                struct slice path);
