#include "userspace/verify/signers.h"

#include <fcntl.h>
#include <openssl/pem.h>
#include <stdio.h>
#include <string.h>

#include "userspace/base/file.h"

#define FILE_MAX_SIZE (16 * 1024 * 1024)

/* What precedes the key in its DER (RFC 8410). */
#define DER_PREFIX "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00"

DEFINE_AUTO(bio, BIO *, BIO_free)

static struct signer *find(const struct signers *signers, const struct chain_key *key)
{
    struct signer *signer = NULL;

    HASH_FIND(hh, signers->table, key, sizeof(*key), signer);
    return signer;
}

static struct signer *find_or_add(struct signers *signers, const struct chain_key *key)
{
    struct signer *signer = find(signers, key);
    if (signer || HASH_COUNT(signers->table) == SIGNERS_MAX)
        return signer;

    signer = calloc(1, sizeof(*signer));
    if (!signer)
        return NULL;

    signer->key = *key;
    HASH_ADD(hh, signers->table, key, sizeof(*key), signer);
    return signer;
}

/* Gives 1 for a key, 0 for a block of another kind, and -ENODATA at the end. */
static int read_block(BIO *pem, struct chain_key *key)
{
    char *name = NULL;
    char *header = NULL;
    uint8_t *der = NULL;
    long size = 0;

    if (!PEM_read_bio(pem, &name, &header, &der, &size))
        return -ENODATA;

    struct slice rest = {(const char *)der, (size_t)size};
    bool is_key = slice_take(&rest, SLICE(DER_PREFIX)) && rest.size == sizeof(*key);
    if (is_key)
        memcpy(key, rest.data, sizeof(*key));

    OPENSSL_free(name);
    OPENSSL_free(header);
    OPENSSL_clear_free(der, (size_t)size);
    return is_key;
}

/* Gives the number of keys. */
static int trust_file(struct signers *signers, const char *path, struct diag *diag)
{
    AUTO_BUFFER struct buffer text = BUFFER(FILE_MAX_SIZE);
    struct chain_key key;
    int count = 0;

    int err = file_read(path, &text);
    if (err < 0)
        return diag_error(diag, err, "cannot read the key %s", path);

    AUTO(bio) BIO *pem = BIO_new_mem_buf(buffer_string(&text), (int)text.size);
    for (int found; pem && (found = read_block(pem, &key)) >= 0; count += found) {
        struct signer *signer = found ? find_or_add(signers, &key) : NULL;

        if (signer && !signer->file)
            signer->file = strdup(path);
        if (found && !(signer && signer->file))
            return diag_fail(diag, -E2BIG, "cannot hold more than %u keys",
                             HASH_COUNT(signers->table));
    }
    return count;
}

static int trust_folder(struct signers *signers, const char *path, DIR *listing, struct diag *diag)
{
    int count = 0;

    for (struct dirent *entry; (entry = readdir(listing));) {
        AUTO_FREE char *file = NULL;
        struct stat status;

        if (entry->d_name[0] == '.' || fstatat(dirfd(listing), entry->d_name, &status, 0) < 0 ||
            !S_ISREG(status.st_mode) || status.st_size > FILE_MAX_SIZE)
            continue;
        if (asprintf(&file, "%s/%s", path, entry->d_name) < 0)
            return diag_error(diag, -ENOMEM, "cannot read the keys in %s", path);

        int found = trust_file(signers, file, diag);
        if (found < 0)
            return found;
        count += found;
    }
    return count;
}

int signers_trust(struct signers *signers, const char *path, struct diag *diag)
{
    AUTO(listing) DIR *listing = folder_list(open(path, O_DIRECTORY | O_CLOEXEC));

    signers->are_checked = true;
    int count =
        listing ? trust_folder(signers, path, listing, diag) : trust_file(signers, path, diag);
    if (count == 0)
        return diag_fail(
            diag, -ENOKEY,
            "%s holds no Ed25519 public key in PEM; `keyweir audit key` prints a node's", path);
    return count < 0 ? count : 0;
}

int signers_note(struct signers *signers, const struct chain_key *key)
{
    struct signer *signer = signers->are_checked ? find(signers, key) : find_or_add(signers, key);

    if (signer)
        signer->signatures++;
    return signer || !signers->are_checked ? 0 : -EACCES;
}

void signers_clear(struct signers *signers)
{
    struct signer *signer = signers->table;

    HASH_CLEAR(hh, signers->table);
    for (struct signer *next; signer; signer = next) {
        next = signer->hh.next;
        free(signer->file);
        free(signer);
    }
}
