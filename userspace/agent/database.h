/*
 * An SQLite file that only root can read, whose `user_version` is its format. A write outlasts any
 * crash of the agent without waiting for the disk, so a power cut may undo the last ones.
 */
#pragma once

#include <sqlite3.h>

#include "userspace/base/diag.h"
#include "userspace/base/slice.h"

struct database {
    sqlite3 *handle;
    char *path;
    bool is_new;
    bool has_log; /* set it with each write */
};

struct database_form {
    const char *file;
    int application_id;
    int format;
    const char *schema; /* the statements that fill a new one */
};

DEFINE_AUTO(statement, sqlite3_stmt *, sqlite3_finalize)
DEFINE_AUTO(sql, char *, sqlite3_free)

/* Makes the file if there is none. With no `folder` it is in memory. Close it even on failure. */
MUST_CHECK int database_open(struct database *database, const char *folder,
                             const struct database_form *form, struct diag *diag);
void database_close(struct database *database);

/* NULL on failure. */
sqlite3_stmt *database_prepare(const struct database *database, const char *sql);
struct slice database_column(sqlite3_stmt *statement, int index);

/* Sets "cannot VERB PATH: why", and gives -EIO. */
int database_fail(const struct database *database, const char *verb, struct diag *diag);

/*
 * Folds the log of recent writes into the file, and empties it. That waits for the disk, so no
 * write does it until the log is long: call this when there is nothing else to do.
 */
void database_tidy(struct database *database);
