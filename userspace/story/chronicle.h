/* What one process did, or one part of the summary lists, with alike deeds gathered. */
#pragma once

#include "userspace/story/deed.h"

/* The memory that some chronicles and processes share. The last third is for what is notable. */
struct purse {
    size_t limit;
    size_t spent;
    bool folds_nothing; /* only identical deeds share a line */
};

bool purse_spend(struct purse *purse, size_t size, bool is_notable);

/* Zeroed, it is empty. */
struct chronicle {
    struct theme *themes;
    size_t file_themes;
    size_t folder_depth; /* at which folders are cut once there are too many; 0 until then */
    uint64_t notable;    /* a digest of its notable deeds, whatever their order and number */
};

/* False if there was no room even to count it. */
MUST_CHECK bool chronicle_add(struct chronicle *chronicle, const struct deed *deed,
                              struct purse *purse);

/* Moves all of `from` over. */
void chronicle_merge(struct chronicle *into, struct chronicle *from, struct purse *purse);

/* Appends its lines to a JSON array. */
void chronicle_tell(const struct chronicle *chronicle, json_t *lines);

void chronicle_clear(struct chronicle *chronicle, struct purse *purse);
