/* The tokens of a GraphQL document. What two servers' lexers could split differently is invalid. */
#pragma once

#include "userspace/base/slice.h"

enum token_kind {
    TOKEN_END,
    TOKEN_INVALID,
    TOKEN_PUNCTUATOR,
    TOKEN_NAME,
    TOKEN_NUMBER,
    TOKEN_STRING,
};

struct token {
    enum token_kind kind;
    struct slice text;
};

/* Valid UTF-8, with no control characters but tabs and line ends? The lexer relies on that. */
bool graphql_text_is_clean(struct slice text);

/* Takes the next token, and whatever is ignored before it. */
struct token graphql_take_token(struct slice *rest);

/* Is it a block string that a lexer without those would take for strings with code between them? */
bool graphql_token_may_split(struct slice text);
