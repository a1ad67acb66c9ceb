/*
 * What the next agent needs to adopt this one's sandboxes: STATE/agent.db, an SQLite file whose
 * `user_version` is the format. A write outlasts any crash of the agent. A power cut may undo the
 * last ones, but that ends the sandboxes too.
 */
#pragma once

#include "userspace/base/diag.h"
#include "userspace/base/slice.h"

#define STORE_FILE "agent.db"
#define STORE_FORMAT 1
#define NODE_UID_SIZE 32

struct store;

struct store_row {
    const char *uid;
    struct slice document; /* JSON: see resident_document.h */
    struct slice ca_key;   /* empty once the sandbox is detached */
};

/* Makes the file if there is none. The caller holds the state folder's lock. */
MUST_CHECK int store_open(const char *state_dir, struct store **out, struct diag *diag);
void store_close(struct store *store);
DEFINE_AUTO(store, struct store *, store_close)

/* Drawn when the file was made. */
const char *store_node_uid(const struct store *store);

/* Did store_open() make the file? */
bool store_is_new(const struct store *store);

/* Adds the row, or replaces the one with its id. What it replaces is overwritten. */
MUST_CHECK int store_put(struct store *store, const struct store_row *row, struct diag *diag);
MUST_CHECK int store_delete(struct store *store, const char *uid, struct diag *diag);

/* Oldest first, until `visit` fails. A row's bytes last only for the call. */
typedef int store_visitor(void *context, const struct store_row *row, struct diag *diag);
MUST_CHECK int store_each(struct store *store, store_visitor *visit, void *context,
                          struct diag *diag);

/*
 * Folds the log of recent writes into the file, and empties it. That waits for the disk, so no
 * write does it until the log is long: call this when there is nothing else to do.
 */
void store_tidy(struct store *store);
