/* What gives a secret away: the name beside it, or its own shape. */
#pragma once

#include <limits.h>

#include "userspace/base/slice.h"

enum password_option {
    PASSWORD_OPTION_NONE,
    PASSWORD_OPTION_ATTACHED, /* -pX; a lone -p asks at the terminal */
    PASSWORD_OPTION_ANY,      /* -pX or -p X */
};

static inline bool clue_is_alphanumeric(char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9');
}

/* Of an option, a variable, a header or a parameter: --api-key, PGPASSWORD, authToken. */
bool clue_names_secret(struct slice name);

/* Bearer, Basic and their like. */
bool clue_is_scheme(struct slice word);

/* How this command or subcommand takes a password with -p. */
enum password_option clue_password_option(struct slice command);

/* The size of the token with a well-known prefix that starts `text`, or 0. */
size_t clue_measure_token(struct slice text);

/* By a token's first byte: a bit for the last three bits of each byte that can follow it. */
extern uint8_t clue_token_starts[UINT8_MAX + 1];

/* False for most places where clue_measure_token() would find none. It reads two bytes. */
static inline bool clue_may_begin_token(const char *bytes)
{
    return clue_token_starts[(uint8_t)bytes[0]] >> ((uint8_t)bytes[1] % CHAR_BIT) & 1;
}
