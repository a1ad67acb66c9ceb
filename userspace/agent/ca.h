/* The certificate authority of one sandbox. Nothing else trusts it, and its key touches no disk. */
#pragma once

#include "userspace/base/buffer.h"
#include "userspace/base/diag.h"
#include "userspace/base/secret.h"

struct ca {
    struct buffer certificate; /* PEM */
    struct secret *key;        /* DER */
};

MUST_CHECK int ca_create(struct ca *ca, const char *sandbox_uid, struct diag *diag);
void ca_free(struct ca *ca);
