#include "proxy/sigv4/signer.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <stdio.h>
#include <string.h>

#include "userspace/base/hex.h"
#include "userspace/base/wipe.h"

#define KEY_PREFIX "AWS4"
#define DATE_SIZE 8
#define STRING_TO_SIGN_SIZE 512

static void write_hex(const unsigned char *bytes, struct sigv4_hex *hex)
{
    hex_write(hex->text, bytes, SHA256_DIGEST_LENGTH);
}

/* `out` may be the key's own bytes. */
static bool authenticate(struct slice key, struct slice text, unsigned char *out)
{
    unsigned char code[SHA256_DIGEST_LENGTH] = {0};
    bool is_made = HMAC(EVP_sha256(), key.data, (int)key.size, (const unsigned char *)text.data,
                        text.size, code, NULL) != NULL;

    memcpy(out, code, sizeof(code));
    explicit_bzero(code, sizeof(code));
    return is_made;
}

static bool derive_key(struct sigv4_signer *signer, struct slice secret_key)
{
    AUTO_WIPED_BUFFER struct buffer first = wiped_buffer(sizeof(KEY_PREFIX) + secret_key.size);

    buffer_append(&first, SLICE(KEY_PREFIX));
    buffer_append(&first, secret_key);

    struct slice key = buffer_slice(&first);
    for (struct slice rest = slice_of(signer->scope), part; rest.size > 0;) {
        slice_cut(&rest, '/', &part);
        if (first.failed || !authenticate(key, part, signer->key))
            return false;
        key = SLICE_OF_OBJECT(signer->key);
    }
    return true;
}

bool sigv4_signer_init(struct sigv4_signer *signer, struct slice secret_key, time_t now,
                       struct slice region, struct slice service)
{
    struct tm parts;

    *signer = (struct sigv4_signer){
        .is_s3 = slice_equal(service, SLICE("s3")) || slice_starts_with(service, SLICE("s3-")) ||
                 slice_equal(service, SLICE("s3express")),
    };

    if (!gmtime_r(&now, &parts) ||
        strftime(signer->time, sizeof(signer->time), "%Y%m%dT%H%M%SZ", &parts) == 0)
        return false;

    int size = snprintf(signer->scope, sizeof(signer->scope), "%.*s/%.*s/%.*s/aws4_request",
                        DATE_SIZE, signer->time, SLICE_ARGS(region), SLICE_ARGS(service));
    return (size_t)size < sizeof(signer->scope) && derive_key(signer, secret_key);
}

bool sigv4_sign(const struct sigv4_signer *signer, const char *algorithm, const char *const *lines,
                struct sigv4_hex *signature)
{
    AUTO_BUFFER struct buffer text = BUFFER(STRING_TO_SIGN_SIZE);
    unsigned char code[SHA256_DIGEST_LENGTH];

    buffer_format(&text, "%s\n%s\n%s", algorithm, signer->time, signer->scope);
    for (; *lines; lines++)
        buffer_format(&text, "\n%s", *lines);
    if (text.failed || !authenticate(SLICE_OF_OBJECT(signer->key), buffer_slice(&text), code))
        return false;

    write_hex(code, signature);
    return true;
}

bool sigv4_digest(struct slice bytes, struct sigv4_hex *digest)
{
    unsigned char sum[SHA256_DIGEST_LENGTH];

    if (!EVP_Digest(bytes.data, bytes.size, sum, NULL, EVP_sha256(), NULL))
        return false;

    write_hex(sum, digest);
    return true;
}

EVP_MD_CTX *sigv4_sum_new(void)
{
    EVP_MD_CTX *sum = EVP_MD_CTX_new();

    if (sum && EVP_DigestInit_ex(sum, EVP_sha256(), NULL))
        return sum;

    EVP_MD_CTX_free(sum);
    return NULL;
}

bool sigv4_sum_take(EVP_MD_CTX *sum, struct sigv4_hex *digest)
{
    unsigned char bytes[SHA256_DIGEST_LENGTH];

    if (!EVP_DigestFinal_ex(sum, bytes, NULL) || !EVP_DigestInit_ex(sum, NULL, NULL))
        return false;

    write_hex(bytes, digest);
    return true;
}

bool sigv4_is_hex(struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (!isxdigit((unsigned char)text.data[i]))
            return false;
    }
    return text.size == SIGV4_HEX_SIZE;
}
