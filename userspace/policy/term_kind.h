/* What term.c needs to know of each kind of term. */
#pragma once

#include "userspace/policy/readings.h"
#include "userspace/policy/term.h"

struct term_kind {
    const char *what;
    const char *any;
    bool has_segments; /* `*` stops at a slash, and `**` does not */

    /* Appends the canonical text, or gives what is wrong. */
    const char *(*settle)(struct slice written, enum term_role role, struct buffer *out);

    /* Appends each other reading as an item, or gives what is wrong. NULL if there are none. */
    const char *(*read)(struct slice text, enum term_role role, struct buffer *out);

    /* Appends the form in which the most forgiving server compares a reading. */
    void (*fold)(struct buffer *out, struct slice reading);
};
