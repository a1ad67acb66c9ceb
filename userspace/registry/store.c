#include "userspace/registry/store.h"

#include <stdio.h>

#include "userspace/agent/database.h"
#include "userspace/base/random.h"

#define APPLICATION_ID 0x6b777231 /* "kwr1" */

static const char schema[] = "CREATE TABLE node (uid TEXT NOT NULL);"
                             "INSERT INTO node VALUES (%Q);"
                             "CREATE TABLE sandboxes (uid TEXT NOT NULL UNIQUE,"
                             "                        document TEXT NOT NULL,"
                             "                        ca_key BLOB);";

static const char put_row[] = "INSERT INTO sandboxes VALUES (?1, ?2, ?3)"
                              " ON CONFLICT (uid) DO UPDATE SET document = ?2, ca_key = ?3";

struct store {
    struct database database;
    char node_uid[NODE_UID_SIZE + 1];
};

static int read_node_uid(struct store *store, struct diag *diag)
{
    AUTO(statement)
    sqlite3_stmt *query = database_prepare(&store->database, "SELECT uid FROM node");
    if (!query || sqlite3_step(query) != SQLITE_ROW)
        return database_fail(&store->database, "read", diag);

    snprintf(store->node_uid, sizeof(store->node_uid), "%.*s",
             SLICE_ARGS(database_column(query, 0)));
    return 0;
}

int store_open(const char *state_dir, struct store **out, struct diag *diag)
{
    char uid[NODE_UID_SIZE + 1];

    random_string(uid, NODE_UID_SIZE, "0123456789abcdef");
    AUTO(sql) char *sql = sqlite3_mprintf(schema, uid);
    AUTO(store) struct store *store = calloc(1, sizeof(*store));
    if (!sql || !store)
        return diag_error(diag, -ENOMEM, "cannot open the agent's state");

    struct database_form form = {STORE_FILE, APPLICATION_ID, STORE_FORMAT, sql};
    int err = database_open(&store->database, state_dir, &form, diag) ?: read_node_uid(store, diag);
    if (err < 0)
        return err;

    *out = MOVE(store);
    return 0;
}

void store_close(struct store *store)
{
    database_close(&store->database);
    free(store);
}

bool store_is_new(const struct store *store)
{
    return store->database.is_new;
}

const char *store_node_uid(const struct store *store)
{
    return store->node_uid;
}

int store_put(struct store *store, const struct store_row *row, struct diag *diag)
{
    AUTO(statement) sqlite3_stmt *put = database_prepare(&store->database, put_row);

    store->database.has_log = true;
    if (!put || sqlite3_bind_text(put, 1, row->uid, -1, SQLITE_STATIC) != SQLITE_OK ||
        sqlite3_bind_text(put, 2, row->document.data, (int)row->document.size, SQLITE_STATIC) !=
            SQLITE_OK ||
        sqlite3_bind_blob(put, 3, row->ca_key.data, (int)row->ca_key.size, SQLITE_STATIC) !=
            SQLITE_OK ||
        sqlite3_step(put) != SQLITE_DONE)
        return database_fail(&store->database, "write to", diag);
    return 0;
}

int store_delete(struct store *store, const char *uid, struct diag *diag)
{
    AUTO(statement)
    sqlite3_stmt *removal =
        database_prepare(&store->database, "DELETE FROM sandboxes WHERE uid = ?1");

    store->database.has_log = true;
    if (!removal || sqlite3_bind_text(removal, 1, uid, -1, SQLITE_STATIC) != SQLITE_OK ||
        sqlite3_step(removal) != SQLITE_DONE)
        return database_fail(&store->database, "write to", diag);
    return 0;
}

int store_each(struct store *store, store_visitor *visit, void *context, struct diag *diag)
{
    AUTO(statement)
    sqlite3_stmt *query = database_prepare(
        &store->database, "SELECT uid, document, ca_key FROM sandboxes ORDER BY rowid");
    int step = SQLITE_ERROR;

    while (query && (step = sqlite3_step(query)) == SQLITE_ROW) {
        const char *uid = (const char *)sqlite3_column_text(query, 0);
        struct store_row row = {uid ?: "", database_column(query, 1), database_column(query, 2)};

        int err = visit(context, &row, diag);
        if (err < 0)
            return err;
    }
    return step == SQLITE_DONE ? 0 : database_fail(&store->database, "read", diag);
}

void store_tidy(struct store *store)
{
    database_tidy(&store->database);
}
