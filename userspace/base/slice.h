/* Borrowed bytes with a length. They need not end with a NUL, and may hold one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct slice {
    const char *data; /* may be NULL when size is 0 */
    size_t size;
};

#define SLICE(literal) ((struct slice){"" literal, sizeof(literal) - 1})
#define SLICE_OF_OBJECT(object) ((struct slice){(const char *)&(object), sizeof(object)})

/* The two arguments of a "%.*s". */
#define SLICE_ARGS(slice) (int)(slice).size, (slice).data ? (slice).data : ""

/* NULL gives the empty slice. */
static inline struct slice slice_of(const char *string)
{
    return (struct slice){string, string ? strlen(string) : 0};
}

static inline bool slice_equal(struct slice left, struct slice right)
{
    return left.size == right.size &&
           (left.size == 0 || memcmp(left.data, right.data, left.size) == 0);
}

/* These fold ASCII only, whatever the locale. */
bool slice_equal_nocase(struct slice left, struct slice right);
static inline char ascii_lower(char byte)
{
    return byte >= 'A' && byte <= 'Z' ? (char)(byte - 'A' + 'a') : byte;
}

bool slice_starts_with(struct slice slice, struct slice prefix);
bool slice_ends_with(struct slice slice, struct slice suffix);

/* Moves past `prefix`, if that is how `rest` starts. */
bool slice_take(struct slice *rest, struct slice prefix);

/* The offset of the first `needle`, or -1. */
ptrdiff_t slice_find(struct slice slice, struct slice needle);

/* The first `size` bytes, and what is left after them. A size past the end is clamped. */
static inline struct slice slice_head(struct slice slice, size_t size)
{
    return (struct slice){slice.data, size < slice.size ? size : slice.size};
}

static inline struct slice slice_skip(struct slice slice, size_t size)
{
    if (slice.size == 0)
        return slice;
    if (size > slice.size)
        size = slice.size;

    return (struct slice){slice.data + size, slice.size - size};
}

/* Without the spaces, tabs, CRs and LFs at either end. */
struct slice slice_trim(struct slice slice);

/*
 * Moves what precedes the first `separator` to `field` and leaves what follows it in `rest`.
 * Without a separator it moves everything, and returns false.
 */
bool slice_cut(struct slice *rest, char separator, struct slice *field);

/* Decimal digits only, of at most `limit`. */
bool slice_to_number(struct slice slice, uint64_t limit, uint64_t *number);

/* A terminated copy to free(), or NULL. */
char *slice_copy(struct slice slice);
