/* uthash with a keyed hash, so that a sandbox cannot choose keys that collide. Include only this.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* SipHash-2-4. */
uint64_t table_hash_with(const uint64_t key[2], const void *bytes, size_t size);

/* With a key that each process draws at its start. */
unsigned table_hash(const void *bytes, size_t size);

#define HASH_FUNCTION(key, size, hash) ((hash) = table_hash(key, size))

#include <uthash.h>
#include <utlist.h>
