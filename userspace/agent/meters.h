/* The files in which an agent's workers count `rate` and `upload`: userspace/ipc/meter_book.h. */
#pragma once

#include "userspace/base/diag.h"

#define METERS_FOLDER "meters"

/* A descriptor of that sandbox's book, which it makes if need be; or a negative errno. */
int meters_open(const char *state_dir, const char *uid, struct diag *diag);

void meters_remove(const char *state_dir, const char *uid);
