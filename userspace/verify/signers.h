/* The keys that the user trusts, and those that turn out to have signed. */
#pragma once

#include "exporters/chain.h"
#include "userspace/base/diag.h"
#include "userspace/base/table.h"

#define SIGNERS_MAX 65536

struct signer {
    struct chain_key key;
    char *file; /* that it was read from; NULL if it is not trusted */
    uint64_t signatures;
    UT_hash_handle hh;
};

/* Zeroed, it has none and checks no signer. */
struct signers {
    struct signer *table;
    bool are_checked;
};

/* Trusts every Ed25519 public key in a PEM file, or in a folder's files. There must be one. */
MUST_CHECK int signers_trust(struct signers *signers, const char *path, struct diag *diag);

/* Counts a valid signature. -EACCES if signers are checked and this one is not trusted. */
MUST_CHECK int signers_note(struct signers *signers, const struct chain_key *key);

void signers_clear(struct signers *signers);
