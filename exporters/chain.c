#include "exporters/chain.h"

#include <string.h>

#include "exporters/json.h"
#include "userspace/base/hex.h"

#define OPENING ",\"log_chain\":{\"version\":"
#define PREVIOUS "1,\"previous\":"
#define LINE_END "}}\n"

/* No link is longer. */
#define LINK_MAX_SIZE 1024

/* So that the signature means nothing anywhere else. The hash follows it. */
#define SIGNED_PREFIX "keyweir log_chain 1\n"

DEFINE_AUTO(pkey, EVP_PKEY *, EVP_PKEY_free)
DEFINE_AUTO(digester, EVP_MD_CTX *, EVP_MD_CTX_free)

struct chainer {
    EVP_MD *sha256; /* fetched once: that costs as much as hashing an event */
    EVP_MD_CTX *digester;
    EVP_PKEY *secret; /* or NULL */
    struct chain_key key;
};

struct statement {
    uint8_t bytes[sizeof(SIGNED_PREFIX) - 1 + CHAIN_HASH_SIZE];
};

struct chainer *chainer_new(struct slice secret)
{
    AUTO(chainer) struct chainer *chainer = calloc(1, sizeof(*chainer));
    size_t size = CHAIN_KEY_SIZE;
    if (!chainer)
        return NULL;

    chainer->sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    chainer->digester = EVP_MD_CTX_new();
    if (!chainer->sha256 || !chainer->digester)
        return NULL;
    if (secret.size == 0)
        return MOVE(chainer);

    chainer->secret = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL,
                                                   (const uint8_t *)secret.data, secret.size);
    if (!chainer->secret ||
        !EVP_PKEY_get_raw_public_key(chainer->secret, chainer->key.bytes, &size))
        return NULL;
    return MOVE(chainer);
}

void chainer_free(struct chainer *chainer)
{
    EVP_PKEY_free(chainer->secret);
    EVP_MD_CTX_free(chainer->digester);
    EVP_MD_free(chainer->sha256);
    free(chainer);
}

static bool digest(struct chainer *chainer, struct slice bytes, struct chain_hash *hash)
{
    return EVP_DigestInit_ex2(chainer->digester, chainer->sha256, NULL) &&
           EVP_DigestUpdate(chainer->digester, bytes.data, bytes.size) &&
           EVP_DigestFinal_ex(chainer->digester, hash->bytes, NULL);
}

static struct statement statement_of(const struct chain_link *link)
{
    struct statement statement;

    memcpy(mempcpy(statement.bytes, SIGNED_PREFIX, sizeof(SIGNED_PREFIX) - 1), link->hash.bytes,
           CHAIN_HASH_SIZE);
    return statement;
}

static bool sign(const struct chainer *chainer, struct chain_link *link)
{
    AUTO(digester) EVP_MD_CTX *signer = EVP_MD_CTX_new();
    const struct statement statement = statement_of(link);
    size_t size = sizeof(link->signature);

    return signer && EVP_DigestSignInit(signer, NULL, NULL, NULL, chainer->secret) == 1 &&
           EVP_DigestSign(signer, link->signature, &size, statement.bytes, sizeof(statement)) == 1;
}

bool chain_signature_is_right(const struct chain_link *link)
{
    AUTO(digester) EVP_MD_CTX *checker = EVP_MD_CTX_new();
    AUTO(pkey)
    EVP_PKEY *key =
        EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, link->key.bytes, CHAIN_KEY_SIZE);
    const struct statement statement = statement_of(link);

    return checker && key && EVP_DigestVerifyInit(checker, NULL, NULL, NULL, key) == 1 &&
           EVP_DigestVerify(checker, link->signature, sizeof(link->signature), statement.bytes,
                            sizeof(statement)) == 1;
}

bool chain_hash_equal(const struct chain_hash *left, const struct chain_hash *right)
{
    return memcmp(left, right, sizeof(*left)) == 0;
}

bool chain_hash_is_right(struct chainer *chainer, const struct chain_link *link,
                         struct slice covered)
{
    struct chain_hash hash;

    return digest(chainer, covered, &hash) && chain_hash_equal(&hash, &link->hash);
}

static void put_bytes(struct buffer *out, struct slice before, const uint8_t *bytes, size_t size)
{
    buffer_append(out, before);
    buffer_append_byte(out, '"');
    hex_append(out, bytes, size);
    buffer_append_byte(out, '"');
}

void chain_append(struct chainer *chainer, struct buffer *line, struct chain_link *link)
{
    if (line->failed)
        return;

    buffer_truncate(line, line->size - strlen(LINE_END));
    put_bytes(line, SLICE(OPENING PREVIOUS), link->previous.bytes, CHAIN_HASH_SIZE);
    if (link->is_signed) {
        link->key = chainer->key;
        json_put_number(line, "other_sequence", link->other_sequence);
        json_put_flag(line, "closes", link->closes);
        json_put_optional(line, "opens", link->opens);
        put_bytes(line, SLICE(",\"key\":"), link->key.bytes, CHAIN_KEY_SIZE);
    }

    if (!digest(chainer, buffer_slice(line), &link->hash) ||
        (link->is_signed && !sign(chainer, link)))
        line->failed = true;

    put_bytes(line, SLICE(",\"hash\":"), link->hash.bytes, CHAIN_HASH_SIZE);
    if (link->is_signed)
        put_bytes(line, SLICE(",\"signature\":"), link->signature, CHAIN_SIGNATURE_SIZE);
    buffer_append(line, SLICE("}" LINE_END));
}

static bool take_bytes(struct slice *rest, struct slice before, uint8_t *bytes, size_t size)
{
    /* One more than each digit's value. */
    static const uint8_t values[UINT8_MAX + 1] = {['0'] = 1, 2,  3,          4,  5,  6,  7,  8,
                                                  9,         10, ['a'] = 11, 12, 13, 14, 15, 16};

    if (!slice_take(rest, before) || !slice_take(rest, SLICE("\"")) || rest->size < 2 * size)
        return false;

    for (size_t i = 0; i < size; i++) {
        unsigned high = values[(uint8_t)rest->data[2 * i]];
        unsigned low = values[(uint8_t)rest->data[2 * i + 1]];
        if (high == 0 || low == 0)
            return false;

        bytes[i] = (uint8_t)((high - 1) * 16 + low - 1);
    }
    *rest = slice_skip(*rest, 2 * size);
    return slice_take(rest, SLICE("\""));
}

static bool take_claims(struct slice *rest, struct chain_link *link)
{
    struct slice number;

    if (!slice_cut(rest, ',', &number) ||
        !slice_to_number(number, INT64_MAX, &link->other_sequence))
        return false;

    link->closes = slice_take(rest, SLICE("\"closes\":true,"));
    if (slice_take(rest, SLICE("\"opens\":\"")) &&
        !(slice_cut(rest, '"', &link->opens) && slice_take(rest, SLICE(","))))
        return false;
    return take_bytes(rest, SLICE("\"key\":"), link->key.bytes, CHAIN_KEY_SIZE);
}

/* No string holds it, for there its quotes would be escaped. */
static bool find_link(struct slice line, struct slice *link)
{
    struct slice tail = slice_skip(line, line.size > LINK_MAX_SIZE ? line.size - LINK_MAX_SIZE : 0);

    for (const char *comma; tail.size > 0 && (comma = memrchr(tail.data, ',', tail.size));) {
        tail.size = (size_t)(comma - tail.data);
        *link = slice_skip(line, (size_t)(comma - line.data));
        if (slice_take(link, SLICE(OPENING)))
            return true;
    }
    return false;
}

int chain_read(struct slice line, struct chain_link *link, struct slice *covered)
{
    struct slice rest;

    *link = (struct chain_link){0};
    if (!find_link(line, &rest))
        return -ENOENT;
    if (!slice_starts_with(rest, SLICE("1,")))
        return -EPROTONOSUPPORT;
    if (!take_bytes(&rest, SLICE(PREVIOUS), link->previous.bytes, CHAIN_HASH_SIZE))
        return -EBADMSG;

    link->is_signed = slice_take(&rest, SLICE(",\"other_sequence\":"));
    if (link->is_signed && !take_claims(&rest, link))
        return -EBADMSG;

    *covered = slice_head(line, line.size - rest.size);
    bool is_whole = take_bytes(&rest, SLICE(",\"hash\":"), link->hash.bytes, CHAIN_HASH_SIZE) &&
                    (!link->is_signed || take_bytes(&rest, SLICE(",\"signature\":"),
                                                    link->signature, CHAIN_SIGNATURE_SIZE));
    return is_whole && slice_equal(rest, SLICE("}}}")) ? 0 : -EBADMSG;
}
