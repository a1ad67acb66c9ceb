/* Repeating what a user wrote in a message, unless it may be a secret pasted in the wrong place. */
#pragma once

#include "userspace/base/slice.h"

#define QUOTE_MAX_SIZE 120

struct quoted {
    char text[QUOTE_MAX_SIZE + sizeof("\"...\"")];
};

/* A guess, from well-known prefixes and from long runs of random-looking characters. */
bool text_resembles_secret(struct slice text);

/* The text in double quotes and cut to size, or a phrase that says why it is not shown. */
struct quoted quote(struct slice text);

/* For a "%s". It lives until the end of the statement. */
#define QUOTE(string) (quote(slice_of(string)).text)
