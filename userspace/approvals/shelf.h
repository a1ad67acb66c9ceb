/*
 * What the desk keeps: STATE/approvals.db. Each drawer is a table from an id to a value. What is
 * large and never changes is kept apart from what does, so that a decision writes little.
 */
#pragma once

#include "userspace/agent/database.h"
#include "userspace/base/buffer.h"

#define SHELF_FILE "approvals.db"
#define SHELF_FORMAT 1

enum drawer {
    /* By an approval's id. */
    DRAWER_APPROVALS, /* JSON: see approval.h */
    DRAWER_FACTS,     /* JSON: its sandbox's labels, and what any reader may know of its request */
    DRAWER_PROCESSES, /* JSON */
    DRAWER_DETAILS,   /* JSON: the rest of its request */
    DRAWER_PINS,      /* bytes that only the proxy understands */

    DRAWER_POSTS, /* JSON: the webhooks that have yet to be delivered */
    DRAWER_COUNT,
};

enum shelf_verb {
    SHELF_PUT,
    SHELF_GET,
    SHELF_DELETE,
    SHELF_VERB_COUNT,
};

struct shelf {
    struct database database;
    sqlite3_stmt *statements[DRAWER_COUNT][SHELF_VERB_COUNT];
    uint64_t last_write; /* as clock_now() gave it */
};

/* With no `state_dir` it is in memory. Close it even on failure. */
MUST_CHECK int shelf_open(struct shelf *shelf, const char *state_dir, struct diag *diag);
void shelf_close(struct shelf *shelf);

MUST_CHECK int shelf_put(struct shelf *shelf, enum drawer drawer, const char *id,
                         struct slice value, struct diag *diag);

/* Writes an approval's value in each of its drawers, or with NULL deletes them: all, or none. */
MUST_CHECK int shelf_set_approval(struct shelf *shelf, const char *id,
                                  const struct slice values[DRAWER_POSTS], struct diag *diag);

/* Appends the value. */
MUST_CHECK int shelf_get(struct shelf *shelf, enum drawer drawer, const char *id,
                         struct buffer *out, struct diag *diag);
MUST_CHECK int shelf_delete(struct shelf *shelf, enum drawer drawer, const char *id,
                            struct diag *diag);

/* Oldest first, until `visit` fails. The bytes last only for the call. */
typedef int shelf_visitor(void *context, const char *id, struct slice value, struct diag *diag);
MUST_CHECK int shelf_each(struct shelf *shelf, enum drawer drawer, shelf_visitor *visit,
                          void *context, struct diag *diag);

/* As database_tidy(), unless it has been written to lately. */
void shelf_tidy(struct shelf *shelf);
