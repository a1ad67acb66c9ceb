#include "userspace/agent/node_key.h"

#include <fcntl.h>
#include <openssl/pem.h>
#include <string.h>
#include <sys/file.h>

#include "userspace/base/file.h"
#include "userspace/base/random.h"

#define KEY_SIZE 32

/*
 * What precedes the key in its DER (RFC 8410). OpenSSL's decoders would find it too, but starting
 * them takes milliseconds of every run.
 */
#define DER_PREFIX "\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20"
#define DER_PREFIX_SIZE (sizeof(DER_PREFIX) - 1)

DEFINE_AUTO(bio, BIO *, BIO_free)
DEFINE_AUTO(pkey, EVP_PKEY *, EVP_PKEY_free)

static bool write_new_key(int file)
{
    AUTO(bio) BIO *out = BIO_new_fd(file, BIO_NOCLOSE);
    uint8_t der[DER_PREFIX_SIZE + KEY_SIZE] = DER_PREFIX;

    random_fill(der + DER_PREFIX_SIZE, KEY_SIZE);
    bool is_written = out && PEM_write_bio(out, PEM_STRING_PKCS8INF, "", der, sizeof(der)) > 0;
    explicit_bzero(der, sizeof(der));
    return is_written;
}

/* The lock lasts until the folder is closed. Gives 1 if it made the key, 0 if another did. */
static int make_key(int folder)
{
    struct stat status;

    if (TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)) < 0)
        return -errno;
    if (fstatat(folder, NODE_KEY_FILE, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;

    unlinkat(folder, NODE_KEY_DRAFT_FILE, 0);
    AUTO_FD int file = openat(folder, NODE_KEY_DRAFT_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              S_IRUSR | S_IWUSR);
    if (file < 0 || !write_new_key(file) || fsync(file) < 0 ||
        renameat(folder, NODE_KEY_DRAFT_FILE, folder, NODE_KEY_FILE) < 0 || fsync(folder) < 0)
        return errno ? -errno : -EIO;
    return 1;
}

static struct secret *read_key(int file)
{
    AUTO(bio) BIO *in = BIO_new_fd(file, BIO_NOCLOSE);
    struct secret *key = NULL;
    char *name = NULL;
    char *header = NULL;
    uint8_t *der = NULL;
    long size = 0;

    /* With this flag it wipes what it has read. */
    if (!in || !PEM_read_bio_ex(in, &name, &header, &der, &size, PEM_FLAG_SECURE))
        return NULL;

    struct slice rest = {(const char *)der, (size_t)size};
    if (slice_take(&rest, SLICE(DER_PREFIX)) && rest.size == KEY_SIZE)
        key = secret_new(rest);

    OPENSSL_secure_free(name);
    OPENSSL_secure_free(header);
    OPENSSL_secure_clear_free(der, (size_t)size);
    return key;
}

static int open_key(int folder)
{
    return openat(folder, NODE_KEY_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

int node_key_load(const char *state_dir, struct secret **out, bool *is_new, struct diag *diag)
{
    struct stat status;

    AUTO_FD int folder = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return diag_errno(diag, "cannot open the state folder %s (--state-dir)", state_dir);

    AUTO_FD int file = open_key(folder);
    if (file < 0 && errno == ENOENT) {
        int made = make_key(folder);
        if (made < 0)
            return diag_error(diag, made, "cannot make the key %s/" NODE_KEY_FILE, state_dir);

        if (is_new)
            *is_new = made;
        file = open_key(folder);
    }
    if (file < 0 || fstat(file, &status) < 0)
        return diag_errno(diag, "cannot open the key %s/" NODE_KEY_FILE, state_dir);

    if (!S_ISREG(status.st_mode) || !file_is_roots_alone(&status))
        return diag_fail(diag, -EPERM,
                         "%s/" NODE_KEY_FILE " signs the record, so it must be a file that only "
                         "root can use; use `chown root` and `chmod 600`, or remove it to get "
                         "another key",
                         state_dir);

    *out = read_key(file);
    if (!*out)
        return diag_fail(diag, -EBADMSG,
                         "%s/" NODE_KEY_FILE " is not an unencrypted Ed25519 private key in PEM; "
                         "restore it, or remove it to get another key",
                         state_dir);
    return 0;
}

int node_key_write_public(const struct secret *key, struct buffer *out, struct diag *diag)
{
    const struct slice bytes = secret_expose(key);
    AUTO(bio) BIO *pem = BIO_new(BIO_s_mem());
    AUTO(pkey)
    EVP_PKEY *pair = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL,
                                                  (const uint8_t *)bytes.data, bytes.size);
    char *text = NULL;

    if (!pem || !pair || !PEM_write_bio_PUBKEY(pem, pair))
        return diag_error(diag, -ENOMEM, "cannot write the public key");

    long size = BIO_get_mem_data(pem, &text);
    buffer_append(out, (struct slice){text, (size_t)size});
    return 0;
}
