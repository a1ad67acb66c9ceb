/* What gives a secret away: the name beside it, or its own shape. */
#pragma once

#include "userspace/base/slice.h"

enum password_option {
    PASSWORD_OPTION_NONE,
    PASSWORD_OPTION_ATTACHED, /* -pX; a lone -p asks at the terminal */
    PASSWORD_OPTION_ANY,      /* -pX or -p X */
};

bool clue_is_alphanumeric(char byte);

/* Of an option, a variable, a header or a parameter: --api-key, PGPASSWORD, authToken. */
bool clue_names_secret(struct slice name);

/* Bearer, Basic and their like. */
bool clue_is_scheme(struct slice word);

/* How this command or subcommand takes a password with -p. */
enum password_option clue_password_option(struct slice command);

/* The size of the token with a well-known prefix that starts `text`, or 0. */
size_t clue_measure_token(struct slice text);
