#include "userspace/policy/quote.h"

#include <ctype.h>
#include <stdio.h>

#include "userspace/base/auto.h"

#define RUN_WITH_DIGITS 20
#define RUN_OF_MIXED_CASE 30
#define SHORTEST_TOKEN_BODY 6

static bool starts_with_token(struct slice text)
{
    static const char *const prefixes[] = {
        "ghp_", "gho_",     "ghs_",     "ghu_",  "ghr_",  "github_pat_", "glpat-",
        "sk-",  "sk_live_", "sk_test_", "xoxb-", "xoxp-", "AKIA",        "AIza",
    };

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        struct slice prefix = slice_of(prefixes[i]);

        if (slice_starts_with(text, prefix) && text.size >= prefix.size + SHORTEST_TOKEN_BODY)
            return true;
    }
    return false;
}

bool text_resembles_secret(struct slice text)
{
    for (size_t start = 0; start < text.size;) {
        bool digit = false;
        bool lower = false;
        bool upper = false;
        size_t end = start;

        for (; end < text.size && isalnum((unsigned char)text.data[end]); end++) {
            digit |= isdigit((unsigned char)text.data[end]) != 0;
            lower |= islower((unsigned char)text.data[end]) != 0;
            upper |= isupper((unsigned char)text.data[end]) != 0;
        }

        bool starts_word =
            start == 0 || (text.data[start - 1] != '_' && text.data[start - 1] != '-');
        if ((starts_word && starts_with_token(slice_skip(text, start))) ||
            (digit && end - start >= RUN_WITH_DIGITS) ||
            (lower && upper && end - start >= RUN_OF_MIXED_CASE))
            return true;
        start = end + 1;
    }
    return false;
}

struct quoted quote(struct slice text)
{
    struct quoted quoted = {"(not shown: it may hold a secret)"};

    /* User information comes before an '@', and a query's or a variable's value after a '='. */
    if (text_resembles_secret(text) || slice_find(text, SLICE("@")) >= 0 ||
        slice_find(text, SLICE("=")) >= 0)
        return quoted;

    snprintf(quoted.text, sizeof(quoted.text), "\"%.*s%s\"",
             SLICE_ARGS(slice_head(text, QUOTE_MAX_SIZE)), text.size > QUOTE_MAX_SIZE ? "..." : "");
    return quoted;
}
