/* Mounts on which their owner's files belong to the command, so that it need not be that user. */
#pragma once

#include "userspace/run/caller.h"

/* The user namespace that describes the last mapping, kept because the next is usually the same. */
struct idmap {
    int fd;
    uid_t uid;
    gid_t gid;
};

#define IDMAP_NONE ((struct idmap){.fd = -1})

/*
 * Swaps the owner and group of the tree's top with the identity's, on a tree that is not mounted
 * yet. Where the filesystem cannot, the tree stays as it is, and gives the command less, not more.
 */
void idmap_apply(struct idmap *idmap, int tree, const struct identity *identity);
