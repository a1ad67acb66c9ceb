/*
 * What ends each stored event: `unmapped.log_chain`, version 1, which ties it to the one before in
 * its log and may carry a signature. docs/audit.md defines the bytes.
 */
#pragma once

#include <openssl/evp.h>

#include "userspace/base/buffer.h"

#define CHAIN_HASH_SIZE 32
#define CHAIN_KEY_SIZE 32
#define CHAIN_SIGNATURE_SIZE 64

/* Of so many events in a row, at least one is signed. A verifier relies on it. */
#define CHAIN_SIGNING_PERIOD 1000

struct chain_hash {
    uint8_t bytes[CHAIN_HASH_SIZE];
};

/* An Ed25519 public key. */
struct chain_key {
    uint8_t bytes[CHAIN_KEY_SIZE];
};

struct chain_link {
    struct chain_hash previous; /* zero at the start of a chain */
    struct chain_hash hash;
    bool is_signed;

    /* Only if it is signed. */
    uint64_t other_sequence; /* the last of the record's other log */
    bool closes;             /* the log ends here */
    struct slice opens;      /* on the node's record: the id of a sandbox's that begins, or empty */
    struct chain_key key;
    uint8_t signature[CHAIN_SIGNATURE_SIZE];
};

/* Hashes; and signs, if it has a key. */
struct chainer;

/* `secret` is an Ed25519 private key's 32 bytes, or empty. NULL if it is not, or without memory. */
struct chainer *chainer_new(struct slice secret);
void chainer_free(struct chainer *chainer);
DEFINE_AUTO(chainer, struct chainer *, chainer_free)

/*
 * Adds the link to a line whose last member is `unmapped`, and fills in its hash, key and
 * signature. A failure shows in the buffer.
 */
void chain_append(struct chainer *chainer, struct buffer *line, struct chain_link *link);

/*
 * Reads the link of a line, which has no line end, and gives the part that its hash covers. -ENOENT
 * if it has none, -EPROTONOSUPPORT if that has another version, and else -EBADMSG.
 */
MUST_CHECK int chain_read(struct slice line, struct chain_link *link, struct slice *covered);

bool chain_hash_is_right(struct chainer *chainer, const struct chain_link *link,
                         struct slice covered);
bool chain_signature_is_right(const struct chain_link *link);

bool chain_hash_equal(const struct chain_hash *left, const struct chain_hash *right);
