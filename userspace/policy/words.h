/* How a policy spells the values of its enums. Each list is indexed by one, and ends with NULL. */
#pragma once

extern const char *const protocol_words[];
extern const char *const source_words[];
extern const char *const foreign_words[];
extern const char *const absent_words[]; /* by `inject_when_absent` */

/* The index of `word`, in any letter case, or -1. `words` may be NULL. */
int words_find(const char *const *words, const char *word);

/* The word that `typo` was probably meant to be, or NULL. */
const char *words_nearest(const char *const *words, const char *typo);

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
