/* A credential's value: opaque, left out of core dumps and forks, and wiped on release. */
#pragma once

#include "userspace/base/auto.h"
#include "userspace/base/slice.h"

#define SECRET_MAX_SIZE 16384

struct secret;

/* Copies the bytes. NULL without memory or past SECRET_MAX_SIZE. */
struct secret *secret_new(struct slice bytes);
void secret_free(struct secret *secret);
DEFINE_AUTO(secret, struct secret *, secret_free)

/* For code that sends or compares the value. Whoever copies it wipes the copy. */
struct slice secret_expose(const struct secret *secret);
