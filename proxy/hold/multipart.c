#include "proxy/hold/multipart.h"

#include <string.h>

/* RFC 2046, section 5.1.1, sets the most. No client draws a shorter one than the least. */
#define BOUNDARY_MIN_SIZE 8
#define BOUNDARY_MAX_SIZE 70

static struct slice boundary_in(struct slice type)
{
    const struct slice prefix = SLICE("multipart/");

    if (!slice_equal_nocase(slice_head(type, prefix.size), prefix))
        return SLICE("");

    for (struct slice value, name; type.size > 0;) {
        slice_cut(&type, ';', &value);
        value = slice_trim(value);
        if (!slice_cut(&value, '=', &name) || !slice_equal_nocase(name, SLICE("boundary")))
            continue;

        if (value.size > 1 && value.data[0] == '"' && slice_ends_with(value, SLICE("\"")))
            value = (struct slice){value.data + 1, value.size - 2};
        return value;
    }
    return SLICE("");
}

struct slice multipart_boundary(const struct http_fields *fields)
{
    struct slice boundary = boundary_in(http_fields_find(fields, SLICE("content-type")));
    size_t types = 0;

    for (size_t i = 0; i < fields->count; i++) {
        if (http_name_reads_as(fields->items[i].name, SLICE("content-encoding")))
            return SLICE("");
        types += http_name_reads_as(fields->items[i].name, SLICE("content-type"));
    }

    bool fits = boundary.size >= BOUNDARY_MIN_SIZE && boundary.size <= BOUNDARY_MAX_SIZE;
    return types == 1 && fits ? boundary : SLICE("");
}

ptrdiff_t multipart_find(struct slice body, struct slice boundary)
{
    char delimiter[MULTIPART_DASHES + BOUNDARY_MAX_SIZE] = "--";

    memcpy(delimiter + MULTIPART_DASHES, boundary.data, boundary.size);
    return slice_find(body, (struct slice){delimiter, MULTIPART_DASHES + boundary.size});
}

void multipart_swap(char *body, size_t size, struct slice boundary, struct slice wanted)
{
    for (size_t at = 0; at < size; at += boundary.size) {
        ptrdiff_t offset = multipart_find((struct slice){body + at, size - at}, boundary);
        if (offset < 0)
            return;

        at += (size_t)offset + MULTIPART_DASHES;
        memcpy(body + at, wanted.data, wanted.size);
    }
}
