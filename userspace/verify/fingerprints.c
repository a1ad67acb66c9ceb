#include "userspace/verify/fingerprints.h"

#include <sqlite3.h>
#include <string.h>

/* One transaction that never ends, so that nothing is written until the cache is full. */
static const char schema[] = "PRAGMA journal_mode = OFF;"
                             "PRAGMA cache_size = -16384;"
                             "BEGIN;"
                             "CREATE TABLE pages (log INTEGER, number INTEGER, slots BLOB,"
                             "                    PRIMARY KEY (log, number));";

struct fingerprints {
    sqlite3 *database;
    sqlite3_stmt *put;
    sqlite3_stmt *get;
};

DEFINE_AUTO(fingerprints, struct fingerprints *, fingerprints_free)

static int fail(const struct fingerprints *fingerprints, struct diag *diag)
{
    return diag_fail(diag, -EIO, "cannot keep track of the events in a temporary file (TMPDIR): %s",
                     sqlite3_errmsg(fingerprints->database));
}

int fingerprints_open(struct fingerprints **out, struct diag *diag)
{
    AUTO(fingerprints) struct fingerprints *self = calloc(1, sizeof(*self));
    if (!self)
        return diag_error(diag, -ENOMEM, "cannot keep track of the events");

    if (sqlite3_open("", &self->database) != SQLITE_OK ||
        sqlite3_exec(self->database, schema, NULL, NULL, NULL) != SQLITE_OK ||
        sqlite3_prepare_v2(self->database, "REPLACE INTO pages VALUES (?1, ?2, ?3)", -1, &self->put,
                           NULL) != SQLITE_OK ||
        sqlite3_prepare_v2(self->database, "SELECT slots FROM pages WHERE log = ?1 AND number = ?2",
                           -1, &self->get, NULL) != SQLITE_OK)
        return fail(self, diag);

    *out = MOVE(self);
    return 0;
}

void fingerprints_free(struct fingerprints *fingerprints)
{
    sqlite3_finalize(fingerprints->put);
    sqlite3_finalize(fingerprints->get);
    sqlite3_close(fingerprints->database);
    free(fingerprints);
}

static void address(sqlite3_stmt *statement, const struct fingerprint_page *page)
{
    sqlite3_reset(statement);
    sqlite3_bind_int64(statement, 1, (int64_t)page->log);
    sqlite3_bind_int64(statement, 2, (int64_t)page->index);
}

static bool save(struct fingerprints *self, const struct fingerprint_page *page)
{
    address(self->put, page);
    sqlite3_bind_blob(self->put, 3, page->slots, sizeof(page->slots), SQLITE_STATIC);
    return sqlite3_step(self->put) == SQLITE_DONE;
}

static bool load(struct fingerprints *self, struct fingerprint_page *page, uint64_t index)
{
    *page = (struct fingerprint_page){page->log, index};
    address(self->get, page);

    int result = sqlite3_step(self->get);
    if (result != SQLITE_ROW)
        return result == SQLITE_DONE;

    const void *slots = sqlite3_column_blob(self->get, 0);
    if (!slots || sqlite3_column_bytes(self->get, 0) != sizeof(page->slots))
        return false;

    memcpy(page->slots, slots, sizeof(page->slots));
    return sqlite3_reset(self->get) == SQLITE_OK;
}

int fingerprints_note(struct fingerprints *fingerprints, struct fingerprint_page *page,
                      uint64_t sequence, uint64_t fingerprint, uint64_t *earlier, struct diag *diag)
{
    uint64_t index = sequence / FINGERPRINTS_PER_PAGE;
    uint64_t *slot = &page->slots[sequence % FINGERPRINTS_PER_PAGE];

    if (index != page->index &&
        ((page->is_changed && !save(fingerprints, page)) || !load(fingerprints, page, index)))
        return fail(fingerprints, diag);

    *earlier = *slot;
    if (*earlier == 0) {
        *slot = fingerprint;
        page->is_changed = true;
    }
    return 0;
}
