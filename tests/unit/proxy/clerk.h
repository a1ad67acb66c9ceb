/* The test as the desk of the stage's proxy. Every step blocks, and fails the test if it must. */
#pragma once

#include "tests/unit/proxy/stage.h"
#include "userspace/ipc/petition.h"

#define CLERK_ID "abcdefghijklmnopqrstuvwxyz"
#define CLERK_URL "https://node.test/console#" CLERK_ID
#define CLERK_DECIDER "release-team"
#define CLERK_REASON "not on a Friday"

/* A petition that outlasts the next. */
struct filed {
    struct petition petition;
    struct message_storage storage;
};

void clerk_connect(void);
void clerk_disconnect(void);

/* The next message is a petition. The last few stay good. */
const struct filed *clerk_take(void);

/* Of its texts, terminated. It lasts until the next call. */
const char *clerk_text(const struct filed *filed, enum petition_text text);

bool clerk_is_retry(const struct filed *filed, const struct filed *first);

/* An approval has the petition's own pins. */
void clerk_answer(const struct filed *filed, enum answer_kind kind);

/* Approves it as a retry of `first`, which it must be. */
void clerk_approve_retry(const struct filed *filed, const struct filed *first);

/* The next message withdraws it, or gives its approval back. */
void clerk_expect(const struct filed *filed, enum message_type type);
void clerk_assert_nothing_asked(void);
