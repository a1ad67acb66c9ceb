#include "userspace/agent/roots.h"

#include "userspace/base/file.h"

#define BLOCK_BEGIN SLICE("-----BEGIN CERTIFICATE-----")
#define BLOCK_END SLICE("-----END CERTIFICATE-----")

const char *roots_system_file(void)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem",
        "/etc/ssl/cert.pem",
    };

    for (size_t i = 0; i < ARRAY_SIZE(bundles); i++) {
        if (access(bundles[i], F_OK) == 0)
            return bundles[i];
    }
    return NULL;
}

const char *roots_file(void)
{
    const char *chosen = getenv("SSL_CERT_FILE");

    return chosen && chosen[0] ? chosen : roots_system_file();
}

static void copy_certificates(struct slice text, struct buffer *out)
{
    for (ptrdiff_t begin; (begin = slice_find(text, BLOCK_BEGIN)) >= 0;) {
        text = slice_skip(text, (size_t)begin + BLOCK_BEGIN.size);

        ptrdiff_t end = slice_find(text, SLICE("-----"));
        if (end < 0 || !slice_starts_with(slice_skip(text, (size_t)end), BLOCK_END))
            continue;

        buffer_append(out, BLOCK_BEGIN);
        buffer_append(out, slice_head(text, (size_t)end + BLOCK_END.size));
        buffer_append_byte(out, '\n');
    }
}

int roots_read(struct buffer *out, struct diag *diag)
{
    AUTO_BUFFER struct buffer text = BUFFER(ROOTS_MAX_SIZE);
    const char *path = roots_file();
    size_t before = out->size;

    if (!path)
        return diag_fail(diag, -ENOENT,
                         "this system has no root certificates; install ca-certificates or set "
                         "SSL_CERT_FILE");

    int err = file_read(path, &text);
    if (err < 0)
        return diag_error(diag, err, "cannot read the root certificates in %s (SSL_CERT_FILE)",
                          path);

    copy_certificates(buffer_slice(&text), out);
    if (out->failed || out->size == before)
        return diag_fail(diag, -EINVAL,
                         "%s holds no PEM certificate; set SSL_CERT_FILE to a bundle", path);
    return 0;
}
