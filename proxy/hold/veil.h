/*
 * A sandbox's text as an approver is shown it: without secrets, and with a count of all that is
 * left out, since whoever wrote it may have called a payload a password. Pure functions.
 */
#pragma once

#include "userspace/base/redact.h"

/* A longer run of white space is shown as its size, so that it pushes nothing out of sight. */
#define VEIL_MAX_BLANKS 80

/* Set `text` to an empty buffer with its limit, and `placeholder` if there is one. */
struct veil {
    struct buffer text; /* valid UTF-8, with no control characters but line ends and tabs */
    struct slice placeholder;
    size_t hidden; /* bytes that looked like secrets */
    size_t cut;    /* bytes that found no room */
    bool is_binary;
};

/* Text of the proxy's own. */
void veil_say(struct veil *veil, struct slice text);

/* Within one line: its own line ends are escaped. */
void veil_add(struct veil *veil, struct slice text, enum redact_syntax syntax);
void veil_add_lines(struct veil *veil, struct slice text);

/* The value of a field. */
void veil_add_value(struct veil *veil, struct slice name, struct slice value);
