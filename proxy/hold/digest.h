/* SHA-256 over several things, with one check at the end. */
#pragma once

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "userspace/base/auto.h"
#include "userspace/base/slice.h"

struct digest {
    uint8_t bytes[SHA256_DIGEST_LENGTH];
};

/* Starts zeroed. */
struct digester {
    EVP_MD_CTX *context;
    bool failed;
};

void digester_add(struct digester *digester, struct slice bytes);
void digester_add_number(struct digester *digester, uint64_t number);

/* With its size, so that no byte can pass from one text to the next. */
void digester_add_text(struct digester *digester, struct slice text);

/* Releases it. False without memory. */
MUST_CHECK bool digester_finish(struct digester *digester, struct digest *digest);
void digester_release(struct digester *digester);
