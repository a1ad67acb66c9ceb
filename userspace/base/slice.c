#include "userspace/base/slice.h"

#include <stdlib.h>
#include <string.h>

bool slice_equal_nocase(struct slice left, struct slice right)
{
    if (left.size != right.size)
        return false;

    for (size_t i = 0; i < left.size; i++) {
        if (ascii_lower(left.data[i]) != ascii_lower(right.data[i]))
            return false;
    }
    return true;
}

bool slice_starts_with(struct slice slice, struct slice prefix)
{
    return slice_equal(slice_head(slice, prefix.size), prefix);
}

bool slice_ends_with(struct slice slice, struct slice suffix)
{
    return slice.size >= suffix.size &&
           slice_equal(slice_skip(slice, slice.size - suffix.size), suffix);
}

bool slice_take(struct slice *rest, struct slice prefix)
{
    if (!slice_starts_with(*rest, prefix))
        return false;

    *rest = slice_skip(*rest, prefix.size);
    return true;
}

ptrdiff_t slice_find(struct slice slice, struct slice needle)
{
    if (needle.size == 0)
        return 0;
    if (slice.size < needle.size)
        return -1;

    const char *found = memmem(slice.data, slice.size, needle.data, needle.size);
    return found ? found - slice.data : -1;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

struct slice slice_trim(struct slice slice)
{
    while (slice.size > 0 && is_blank(slice.data[0]))
        slice = slice_skip(slice, 1);
    while (slice.size > 0 && is_blank(slice.data[slice.size - 1]))
        slice.size--;

    return slice;
}

bool slice_cut(struct slice *rest, char separator, struct slice *field)
{
    const char *found = rest->size ? memchr(rest->data, separator, rest->size) : NULL;
    size_t size = found ? (size_t)(found - rest->data) : rest->size;

    *field = slice_head(*rest, size);
    *rest = slice_skip(*rest, size + 1);
    return found != NULL;
}

bool slice_to_number(struct slice slice, uint64_t limit, uint64_t *number)
{
    uint64_t value = 0;

    for (size_t i = 0; i < slice.size; i++) {
        unsigned digit = (unsigned char)slice.data[i] - (unsigned)'0';

        if (digit > 9 || digit > limit || value > (limit - digit) / 10)
            return false;
        value = value * 10 + digit;
    }

    *number = value;
    return slice.size > 0;
}

char *slice_copy(struct slice slice)
{
    char *copy = malloc(slice.size + 1);
    if (!copy)
        return NULL;

    if (slice.size > 0)
        memcpy(copy, slice.data, slice.size);
    copy[slice.size] = '\0';
    return copy;
}
