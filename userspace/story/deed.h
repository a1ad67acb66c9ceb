/* One event of the record, reduced to what a line of the story says. */
#pragma once

#include "userspace/base/buffer.h"
#include "userspace/story/values.h"

enum deed_kind {
    DEED_FILE,
    DEED_LOOKUP,
    DEED_CONNECTION,
    DEED_REQUEST,
    DEED_OPERATION,
    DEED_APPROVAL,
    DEED_FINDING,
    DEED_GAP,
    DEED_LIFECYCLE,
    DEED_CREDENTIAL,
    DEED_OTHER,
    DEED_KIND_COUNT,
};

enum deed_verdict {
    DEED_UNJUDGED,
    DEED_ALLOWED,
    DEED_FAILED,
    DEED_HELD,
    DEED_DENIED,
    DEED_VERDICT_COUNT,
};

/* Deeds that differ only in the subject are alike, and can be folded into one line. */
enum deed_text {
    DEED_SUBJECT,
    DEED_SCOPE, /* what alike subjects share: a folder, an origin or a domain */
    DEED_VERB,
    DEED_OUTCOME,
    DEED_LENT, /* the credential's name */
    DEED_BY,   /* the process's name, where the line does not stand under it */
    DEED_TEXT_COUNT,
};

struct deed {
    enum deed_kind kind;
    enum deed_verdict verdict;
    uint64_t time;
    struct slice text[DEED_TEXT_COUNT];
    struct slice hint;
};

/* Where a deed's texts are put together. Zeroed, it is ready. */
struct deed_scratch {
    struct buffer subject;
    struct buffer scope;
    struct buffer outcome;
};

extern const char *const deed_kind_words[DEED_KIND_COUNT];
extern const char *const deed_verdict_words[DEED_VERDICT_COUNT];

/* Takes any object. The texts last as long as the event, and until the scratch is used again. */
struct deed deed_read(const json_t *event, struct deed_scratch *scratch);
void deed_scratch_free(struct deed_scratch *scratch);

/* Is it what a reader looks for first, and so never folded away? */
bool deed_is_notable(const struct deed *deed);
