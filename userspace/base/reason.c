#include "userspace/base/reason.h"

static const struct {
    const char *word;
    const char *phrase;
    int http_status;
} reasons[REASON_COUNT] = {
#define X(name, word, status, phrase) {word, phrase, status},
    REASONS(X)
#undef X
};

const char *reason_word(enum reason reason)
{
    return reasons[reason].word;
}

const char *reason_phrase(enum reason reason)
{
    return reasons[reason].phrase;
}

int reason_http_status(enum reason reason)
{
    return reasons[reason].http_status;
}
