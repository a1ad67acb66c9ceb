#include "userspace/ipc/gap_cause.h"

static const struct {
    const char *word;
    const char *phrase;
} causes[GAP_CAUSE_COUNT] = {
#define X(name, word, phrase) {word, phrase},
    GAP_CAUSES(X)
#undef X
};

const char *gap_cause_word(enum gap_cause cause)
{
    return causes[cause].word;
}

const char *gap_cause_phrase(enum gap_cause cause)
{
    return causes[cause].phrase;
}
