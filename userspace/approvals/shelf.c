#include "userspace/approvals/shelf.h"

#include "userspace/base/clock.h"

#define APPLICATION_ID 0x6b776131 /* "kwa1" */
#define QUIET_BEFORE_TIDYING (2 * NANOSECONDS_PER_SECOND)

#define TABLE(name) "CREATE TABLE " name " (id TEXT NOT NULL UNIQUE, value BLOB NOT NULL);"

static const struct database_form form = {
    SHELF_FILE,
    APPLICATION_ID,
    SHELF_FORMAT,
    TABLE("approvals") TABLE("facts") TABLE("processes") TABLE("details") TABLE("pins")
        TABLE("posts"),
};

static const char *const tables[DRAWER_COUNT] = {"approvals", "facts", "processes",
                                                 "details",   "pins",  "posts"};

static const char *const verbs[SHELF_VERB_COUNT] = {
    [SHELF_PUT] = "INSERT INTO %s VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET value = ?2",
    [SHELF_GET] = "SELECT value FROM %s WHERE id = ?1",
    [SHELF_DELETE] = "DELETE FROM %s WHERE id = ?1",
};

DEFINE_AUTO(reset, sqlite3_stmt *, sqlite3_reset)

int shelf_open(struct shelf *shelf, const char *state_dir, struct diag *diag)
{
    *shelf = (struct shelf){0};
    return database_open(&shelf->database, state_dir, &form, diag);
}

void shelf_close(struct shelf *shelf)
{
    for (enum drawer drawer = 0; drawer < DRAWER_COUNT; drawer++) {
        for (enum shelf_verb verb = 0; verb < SHELF_VERB_COUNT; verb++)
            sqlite3_finalize(MOVE(shelf->statements[drawer][verb]));
    }
    database_close(&shelf->database);
}

/* With the id bound; or NULL. The caller resets it. */
static sqlite3_stmt *begin_statement(struct shelf *shelf, enum drawer drawer, enum shelf_verb verb,
                                     const char *id)
{
    sqlite3_stmt **kept = &shelf->statements[drawer][verb];

    if (!*kept) {
        AUTO(sql) char *sql = sqlite3_mprintf(verbs[verb], tables[drawer]);

        *kept = sql ? database_prepare(&shelf->database, sql) : NULL;
    }
    if (verb != SHELF_GET) {
        shelf->database.has_log = true;
        shelf->last_write = clock_now();
    }
    return *kept && sqlite3_bind_text(*kept, 1, id, -1, SQLITE_STATIC) == SQLITE_OK ? *kept : NULL;
}

int shelf_put(struct shelf *shelf, enum drawer drawer, const char *id, struct slice value,
              struct diag *diag)
{
    AUTO(reset) sqlite3_stmt *put = begin_statement(shelf, drawer, SHELF_PUT, id);

    if (!put ||
        sqlite3_bind_blob(put, 2, value.data ?: "", (int)value.size, SQLITE_STATIC) != SQLITE_OK ||
        sqlite3_step(put) != SQLITE_DONE)
        return database_fail(&shelf->database, "write to", diag);
    return 0;
}

int shelf_delete(struct shelf *shelf, enum drawer drawer, const char *id, struct diag *diag)
{
    AUTO(reset) sqlite3_stmt *removal = begin_statement(shelf, drawer, SHELF_DELETE, id);

    if (!removal || sqlite3_step(removal) != SQLITE_DONE)
        return database_fail(&shelf->database, "write to", diag);
    return 0;
}

static int execute(struct shelf *shelf, const char *sql, struct diag *diag)
{
    if (sqlite3_exec(shelf->database.handle, sql, NULL, NULL, NULL) != SQLITE_OK)
        return database_fail(&shelf->database, "write to", diag);
    return 0;
}

int shelf_set_approval(struct shelf *shelf, const char *id, const struct slice values[DRAWER_POSTS],
                       struct diag *diag)
{
    struct diag unused;

    int err = execute(shelf, "BEGIN", diag);
    for (enum drawer drawer = 0; err == 0 && drawer < DRAWER_POSTS; drawer++)
        err = values ? shelf_put(shelf, drawer, id, values[drawer], diag)
                     : shelf_delete(shelf, drawer, id, diag);

    err = err ?: execute(shelf, "COMMIT", diag);
    if (err < 0)
        execute(shelf, "ROLLBACK", &unused);
    return err;
}

int shelf_get(struct shelf *shelf, enum drawer drawer, const char *id, struct buffer *out,
              struct diag *diag)
{
    AUTO(reset) sqlite3_stmt *query = begin_statement(shelf, drawer, SHELF_GET, id);

    if (!query || sqlite3_step(query) != SQLITE_ROW)
        return database_fail(&shelf->database, "read", diag);

    buffer_append(out, database_column(query, 0));
    return out->failed ? diag_error(diag, -ENOMEM, "cannot read %s", shelf->database.path) : 0;
}

int shelf_each(struct shelf *shelf, enum drawer drawer, shelf_visitor *visit, void *context,
               struct diag *diag)
{
    AUTO(sql)
    char *sql = sqlite3_mprintf("SELECT id, value FROM %s ORDER BY rowid", tables[drawer]);
    AUTO(statement) sqlite3_stmt *query = sql ? database_prepare(&shelf->database, sql) : NULL;
    int step = SQLITE_ERROR;

    while (query && (step = sqlite3_step(query)) == SQLITE_ROW) {
        const char *id = (const char *)sqlite3_column_text(query, 0);

        int err = visit(context, id ?: "", database_column(query, 1), diag);
        if (err < 0)
            return err;
    }
    return step == SQLITE_DONE ? 0 : database_fail(&shelf->database, "read", diag);
}

void shelf_tidy(struct shelf *shelf)
{
    if (clock_now() - shelf->last_write > QUIET_BEFORE_TIDYING)
        database_tidy(&shelf->database);
}
