#include "tests/unit/proxy/certificates.h"

#include <criterion/criterion.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define ENCODED_SIZE 4096

static void add_extension(X509 *certificate, int id, const char *value)
{
    X509V3_CTX context = {0};

    X509V3_set_ctx(&context, certificate, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, id, value);
    cr_assert(extension && X509_add_ext(certificate, extension, -1));
    X509_EXTENSION_free(extension);
}

static X509 *sign_self(const char *name, EVP_PKEY *key)
{
    X509 *certificate = X509_new();
    X509_NAME *subject = X509_get_subject_name(certificate);

    X509_set_version(certificate, X509_VERSION_3);
    ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1);
    X509_NAME_add_entry_by_NID(subject, NID_commonName, MBSTRING_ASC, (const unsigned char *)name,
                               -1, -1, 0);
    X509_set_issuer_name(certificate, subject);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -LEAF_BACKDATING);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 12 * LEAF_LIFETIME);
    X509_set_pubkey(certificate, key);

    add_extension(certificate, NID_basic_constraints, "critical,CA:TRUE");
    add_extension(certificate, NID_key_usage, "critical,keyCertSign");
    add_extension(certificate, NID_subject_key_identifier, "hash");
    cr_assert(X509_sign(certificate, key, EVP_sha256()));
    return certificate;
}

struct test_ca test_ca_make(const char *name)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    struct test_ca ca = {sign_self(name, key), BUFFER(ENCODED_SIZE), BUFFER(ENCODED_SIZE)};
    BIO *pem = BIO_new(BIO_s_mem());

    PEM_write_bio_X509(pem, ca.certificate);
    buffer_commit(&ca.pem, BIO_read(pem, buffer_reserve(&ca.pem, ENCODED_SIZE), ENCODED_SIZE));

    unsigned char *der = (unsigned char *)buffer_reserve(&ca.key, ENCODED_SIZE);
    buffer_commit(&ca.key, i2d_PrivateKey(key, &der));

    BIO_free(pem);
    EVP_PKEY_free(key);
    return ca;
}

void test_ca_release(struct test_ca *ca)
{
    X509_free(ca->certificate);
    buffer_free(&ca->pem);
    buffer_free(&ca->key);
}

struct authority *test_ca_authority(const struct test_ca *ca)
{
    struct authority *authority = authority_new(buffer_slice(&ca->pem), buffer_slice(&ca->key));

    cr_assert_not_null(authority);
    return authority;
}

struct leaf test_leaf(struct authority *authority, const char *host, time_t now)
{
    struct hostname name;
    struct leaf leaf;

    cr_assert(hostname_parse(slice_of(host), &name));
    cr_assert_eq(authority_leaf(authority, &name, now, &leaf), 0);
    return leaf;
}
