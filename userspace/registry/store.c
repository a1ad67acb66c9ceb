#include "userspace/registry/store.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "userspace/base/random.h"

#define APPLICATION_ID 0x6b777231 /* "kwr1" */

/* The log may reach 8,192 pages, 32 MiB, before a write has to wait for the disk. */
static const char tuning[] = "PRAGMA locking_mode = EXCLUSIVE;"
                             "PRAGMA journal_mode = WAL;"
                             "PRAGMA synchronous = NORMAL;"
                             "PRAGMA secure_delete = ON;"
                             "PRAGMA wal_autocheckpoint = 8192;"
                             "PRAGMA cache_size = -512;";

static const char schema[] = "BEGIN;"
                             "CREATE TABLE node (uid TEXT NOT NULL);"
                             "INSERT INTO node VALUES (%Q);"
                             "CREATE TABLE sandboxes (uid TEXT NOT NULL UNIQUE,"
                             "                        document TEXT NOT NULL,"
                             "                        ca_key BLOB);"
                             "PRAGMA application_id = %d;"
                             "PRAGMA user_version = %d;"
                             "COMMIT;";

static const char put_row[] = "INSERT INTO sandboxes VALUES (?1, ?2, ?3)"
                              " ON CONFLICT (uid) DO UPDATE SET document = ?2, ca_key = ?3";

DEFINE_AUTO(statement, sqlite3_stmt *, sqlite3_finalize)
DEFINE_AUTO(sql, char *, sqlite3_free)

struct store {
    sqlite3 *database;
    char *path;
    char node_uid[NODE_UID_SIZE + 1];
    bool has_log;
    bool is_new;
};

static int fail(const struct store *store, const char *verb, struct diag *diag)
{
    return diag_fail(diag, -EIO, "cannot %s %s: %s", verb, store->path,
                     sqlite3_errmsg(store->database));
}

/* NULL on failure. */
static sqlite3_stmt *prepare(const struct store *store, const char *sql)
{
    sqlite3_stmt *statement = NULL;

    sqlite3_prepare_v2(store->database, sql, -1, &statement, NULL);
    return statement;
}

static struct slice column(sqlite3_stmt *statement, int index)
{
    const char *bytes = sqlite3_column_blob(statement, index);

    return (struct slice){bytes, (size_t)sqlite3_column_bytes(statement, index)};
}

static int create_tables(const struct store *store, struct diag *diag)
{
    char uid[NODE_UID_SIZE + 1];

    random_string(uid, NODE_UID_SIZE, "0123456789abcdef");
    AUTO(sql) char *sql = sqlite3_mprintf(schema, uid, APPLICATION_ID, STORE_FORMAT);
    if (!sql || sqlite3_exec(store->database, sql, NULL, NULL, NULL) != SQLITE_OK)
        return fail(store, "create", diag);
    return 0;
}

/* It only reads, so a file that is refused stays as it was. */
static int check_format(const struct store *store, bool *is_new, struct diag *diag)
{
    AUTO(statement)
    sqlite3_stmt *query =
        prepare(store, "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                       " FROM pragma_application_id, pragma_user_version");
    if (!query || sqlite3_step(query) != SQLITE_ROW)
        return fail(store, "read", diag);

    int format = sqlite3_column_int(query, 1);
    *is_new = sqlite3_column_int(query, 2) == 0;
    if (*is_new)
        return 0;

    if (sqlite3_column_int(query, 0) != APPLICATION_ID)
        return diag_fail(diag, -EINVAL, "%s is another program's database", store->path);
    if (format != STORE_FORMAT)
        return diag_fail(diag, -ENOTSUP,
                         "%s has format %d, and this keyweir knows only %d; run the keyweir that "
                         "wrote it, or a later one",
                         store->path, format, STORE_FORMAT);
    return 0;
}

static int read_node_uid(struct store *store, struct diag *diag)
{
    AUTO(statement) sqlite3_stmt *query = prepare(store, "SELECT uid FROM node");
    if (!query || sqlite3_step(query) != SQLITE_ROW)
        return fail(store, "read", diag);

    snprintf(store->node_uid, sizeof(store->node_uid), "%.*s", SLICE_ARGS(column(query, 0)));
    return 0;
}

static int open_database(struct store *store, struct diag *diag)
{
    /* SQLite would make it readable by all. Its log takes the file's mode. */
    AUTO_FD int file =
        open(store->path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return diag_errno(diag, "cannot open %s", store->path);
    fd_close(&file);

    if (sqlite3_open_v2(store->path, &store->database, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return fail(store, "open", diag);

    int err = check_format(store, &store->is_new, diag);
    if (err < 0)
        return err;

    if (sqlite3_exec(store->database, tuning, NULL, NULL, NULL) != SQLITE_OK)
        return fail(store, "open", diag);
    return store->is_new ? create_tables(store, diag) : 0;
}

int store_open(const char *state_dir, struct store **out, struct diag *diag)
{
    AUTO(store) struct store *store = calloc(1, sizeof(*store));
    if (!store || asprintf(&store->path, "%s/" STORE_FILE, state_dir) < 0)
        return diag_error(diag, -ENOMEM, "cannot open the agent's state");

    int err = open_database(store, diag) ?: read_node_uid(store, diag);
    if (err < 0)
        return err;

    *out = MOVE(store);
    return 0;
}

void store_close(struct store *store)
{
    sqlite3_close(store->database);
    free(store->path);
    free(store);
}

bool store_is_new(const struct store *store)
{
    return store->is_new;
}

const char *store_node_uid(const struct store *store)
{
    return store->node_uid;
}

int store_put(struct store *store, const struct store_row *row, struct diag *diag)
{
    AUTO(statement) sqlite3_stmt *put = prepare(store, put_row);

    store->has_log = true;
    if (!put || sqlite3_bind_text(put, 1, row->uid, -1, SQLITE_STATIC) != SQLITE_OK ||
        sqlite3_bind_text(put, 2, row->document.data, (int)row->document.size, SQLITE_STATIC) !=
            SQLITE_OK ||
        sqlite3_bind_blob(put, 3, row->ca_key.data, (int)row->ca_key.size, SQLITE_STATIC) !=
            SQLITE_OK ||
        sqlite3_step(put) != SQLITE_DONE)
        return fail(store, "write to", diag);
    return 0;
}

int store_delete(struct store *store, const char *uid, struct diag *diag)
{
    AUTO(statement) sqlite3_stmt *removal = prepare(store, "DELETE FROM sandboxes WHERE uid = ?1");

    store->has_log = true;
    if (!removal || sqlite3_bind_text(removal, 1, uid, -1, SQLITE_STATIC) != SQLITE_OK ||
        sqlite3_step(removal) != SQLITE_DONE)
        return fail(store, "write to", diag);
    return 0;
}

int store_each(struct store *store, store_visitor *visit, void *context, struct diag *diag)
{
    AUTO(statement)
    sqlite3_stmt *query =
        prepare(store, "SELECT uid, document, ca_key FROM sandboxes ORDER BY rowid");
    int step = SQLITE_ERROR;

    while (query && (step = sqlite3_step(query)) == SQLITE_ROW) {
        const char *uid = (const char *)sqlite3_column_text(query, 0);
        struct store_row row = {uid ?: "", column(query, 1), column(query, 2)};

        int err = visit(context, &row, diag);
        if (err < 0)
            return err;
    }
    return step == SQLITE_DONE ? 0 : fail(store, "read", diag);
}

void store_tidy(struct store *store)
{
    if (store->has_log &&
        sqlite3_wal_checkpoint_v2(store->database, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) ==
            SQLITE_OK)
        store->has_log = false;
}
