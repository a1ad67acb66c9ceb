/* The sentence that explains a failure, carried beside its negative errno. */
#pragma once

#include "userspace/base/auto.h"

#define DIAG_SIZE 2048

/* The text may quote users' bytes: print it with say(). */
struct diag {
    char text[DIAG_SIZE];
};

PRINTF_LIKE(2) void diag_set(struct diag *diag, const char *format, ...);

/* Adds to the text: the cure, after the cause. */
PRINTF_LIKE(2) void diag_append(struct diag *diag, const char *format, ...);

/* Puts "context: " before the text. */
PRINTF_LIKE(2) void diag_prefix(struct diag *diag, const char *format, ...);

/* Adds ": " and the name of the negative errno `err`, which it returns. */
int diag_append_error(struct diag *diag, int err);

/* Sets the text and gives `err`. */
#define diag_fail(diag, err, ...) (diag_set(diag, __VA_ARGS__), (err))

/* Likewise, ending the text with the name of the error. */
#define diag_error(diag, err, ...) \
    __extension__({ \
        int diag_code = (err); \
        diag_set(diag, __VA_ARGS__); \
        diag_append_error(diag, diag_code); \
        diag_code < 0 ? diag_code : -EIO; \
    })

/* Likewise, for a call that has just set errno. */
#define diag_errno(diag, ...) diag_error(diag, -errno, __VA_ARGS__)
