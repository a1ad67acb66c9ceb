/* The Ed25519 key that signs a node's records: a PKCS #8 PEM file in the state folder. */
#pragma once

#include "userspace/base/buffer.h"
#include "userspace/base/diag.h"
#include "userspace/base/secret.h"

#define NODE_KEY_FILE "audit.key"
#define NODE_KEY_DRAFT_FILE "audit.key.new"

/*
 * Gives the private key's 32 bytes. If the folder has no key it makes one, and sets `is_new`, which
 * may be NULL. It never replaces one.
 */
MUST_CHECK int node_key_load(const char *state_dir, struct secret **out, bool *is_new,
                             struct diag *diag);

/* Appends the public key as PEM. */
MUST_CHECK int node_key_write_public(const struct secret *key, struct buffer *out,
                                     struct diag *diag);
