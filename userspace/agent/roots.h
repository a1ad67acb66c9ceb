/* The certificates that the node trusts. */
#pragma once

#include "userspace/base/buffer.h"
#include "userspace/base/diag.h"

#define ROOTS_MAX_SIZE (8 * 1024 * 1024)

/* The distribution's bundle, or NULL. */
const char *roots_system_file(void);

/* SSL_CERT_FILE if it is set, else the distribution's bundle, else NULL. */
const char *roots_file(void);

/* Appends only the file's certificates, since a sandbox gets a copy and the file may hold a key. */
MUST_CHECK int roots_read(struct buffer *out, struct diag *diag);
