#pragma once

#include "userspace/base/slice.h"
#include "userspace/base/table.h"

/* The same in every process and version, so it can be stored. It shows damage, not forgery. */
static inline uint64_t checksum_of(struct slice bytes)
{
    return table_hash_with((const uint64_t[]){0, 0}, bytes.size > 0 ? bytes.data : "", bytes.size);
}
