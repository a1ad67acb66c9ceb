/*
 * Hides what looks like a secret before it is recorded or shown. It is a heuristic, which
 * docs/events.md describes. The time it takes is linear in the size of the text.
 */
#pragma once

#include "userspace/base/buffer.h"

#define REDACTED "[REDACTED]"
#define REDACT_MAX_SIZE 16384

/* Room for any result: no more than every second byte starts something hidden. */
#define REDACT_RESULT_SIZE (REDACT_MAX_SIZE * sizeof(REDACTED) / 2)

enum redact_syntax {
    REDACT_ARGV, /* arguments that end with NULs, which all stay */
    REDACT_URL,  /* a request's target */
    REDACT_TEXT, /* a header's value, or a sentence */
};

/* Appends the first REDACT_MAX_SIZE bytes of `text`, with REDACTED for each secret. */
void redact(struct buffer *out, struct slice text, enum redact_syntax syntax);

/* For a text of any size: says of each byte, in `hidden`, whether it is part of a secret. */
void redact_mark(struct slice text, enum redact_syntax syntax, bool *hidden);
