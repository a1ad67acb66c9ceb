#include "userspace/policy/readings.h"

#include <ctype.h>
#include <string.h>

#include "userspace/base/hex.h"

#define ESCAPE_SIZE 3
#define WIDE_ESCAPE_SIZE 6

static const char hex_digits[] = "0123456789ABCDEF";

static size_t normalize(struct slice path, char *out)
{
    size_t size = 0;

    for (size_t i = 0; i < path.size; i++) {
        int byte = (unsigned char)path.data[i];
        int escaped = byte == '%' ? hex_byte(slice_skip(path, i + 1)) : -1;

        if (escaped < 0 && isascii(byte)) {
            out[size++] = (char)byte;
            continue;
        }
        if (escaped >= 0) {
            byte = escaped;
            i += ESCAPE_SIZE - 1;
        }
        out[size++] = '%';
        out[size++] = hex_digits[byte / 16];
        out[size++] = hex_digits[byte % 16];
    }
    return size;
}

/* Decodes %XX, and IIS's %u00XX, but not to one of the bytes in `kept`. */
static size_t decode_except(struct slice path, struct slice kept, char *out)
{
    size_t size = 0;

    for (size_t i = 0; i < path.size; i++) {
        out[size++] = path.data[i];
        if (path.data[i] != '%')
            continue;

        bool wide = slice_equal_nocase(slice_head(slice_skip(path, i), 4), SLICE("%u00"));
        size_t escape_size = wide ? WIDE_ESCAPE_SIZE : ESCAPE_SIZE;
        int byte = hex_byte(slice_skip(path, i + escape_size - 2));
        if (byte >= 0 && !memchr(kept.data, byte, kept.size)) {
            out[size - 1] = (char)byte;
            i += escape_size - 1;
        }
    }
    return size;
}

size_t percent_decode(struct slice text, char *out)
{
    return decode_except(text, SLICE(""), out);
}

static size_t decode_within_segments(struct slice path, char *out)
{
    return decode_except(path, SLICE("/\\"), out);
}

static size_t decode_all_but_delimiters(struct slice path, char *out)
{
    return decode_except(path, SLICE("/\\;?#%\0"), out);
}

static size_t turn_backslashes(struct slice path, char *out)
{
    for (size_t i = 0; i < path.size; i++)
        out[i] = path.data[i] == '\\' ? '/' : path.data[i];
    return path.size;
}

static size_t merge_slashes(struct slice path, char *out)
{
    size_t size = 0;

    for (size_t i = 0; i < path.size; i++) {
        if (i == 0 || path.data[i] != '/' || path.data[i - 1] != '/')
            out[size++] = path.data[i];
    }
    return size;
}

static size_t append_segment(char *out, size_t size, struct slice segment)
{
    out[size] = '/';
    if (segment.size > 0)
        memcpy(out + size + 1, segment.data, segment.size);
    return size + 1 + segment.size;
}

static size_t map_segments(struct slice path, struct slice (*map)(struct slice), char *out)
{
    struct slice rest = slice_skip(path, 1);
    size_t size = 0;

    for (bool more = true; more;) {
        struct slice segment;

        more = slice_cut(&rest, '/', &segment);
        size = append_segment(out, size, map(segment));
    }
    return size;
}

static struct slice before_parameters(struct slice segment)
{
    struct slice name;

    slice_cut(&segment, ';', &name);
    return name;
}

static size_t drop_parameters(struct slice path, char *out)
{
    return map_segments(path, before_parameters, out);
}

/* Windows ignores dots at the end of a name, and many servers the blanks around it. */
static struct slice without_padding(struct slice segment)
{
    struct slice trimmed = slice_trim(segment);
    struct slice name = trimmed;

    while (slice_ends_with(name, SLICE(".")))
        name.size--;
    return name.size > 0 ? name : trimmed;
}

static size_t trim_segments(struct slice path, char *out)
{
    return map_segments(path, without_padding, out);
}

/* URL parsers drop tabs and line ends anywhere, and lax UTF-8 decoders take C0 AE for a dot. */
static size_t decode_laxly(struct slice path, char *out)
{
    size_t size = 0;

    for (size_t i = 0; i < path.size; i++) {
        unsigned char byte = (unsigned char)path.data[i];

        if ((byte == 0xc0 || byte == 0xc1) && i + 1 < path.size)
            out[size++] = (char)((byte & 1) << 6 | (path.data[++i] & 0x3f));
        else if (byte != '\t' && byte != '\r' && byte != '\n')
            out[size++] = (char)byte;
    }
    return size;
}

/* As RFC 3986, section 5.2.4. */
static size_t remove_dot_segments(struct slice path, char *out)
{
    struct slice rest = slice_skip(path, 1);
    size_t size = 0;

    for (bool more = true; more;) {
        struct slice segment;

        more = slice_cut(&rest, '/', &segment);
        bool is_parent = slice_equal(segment, SLICE(".."));
        if (is_parent && size > 0)
            size = (size_t)((char *)memrchr(out, '/', size) - out);

        if (!is_parent && !slice_equal(segment, SLICE(".")))
            size = append_segment(out, size, segment);
        else if (!more)
            out[size++] = '/';
    }
    return size;
}

/* A server that resolves the target as a URL takes //a/b for the path /b on the host a. */
static size_t drop_authority(struct slice path, char *out)
{
    struct slice rest = slice_skip(path, 1);
    struct slice authority;

    if (slice_starts_with(rest, SLICE("/"))) {
        rest = slice_skip(rest, 1);
        slice_cut(&rest, '/', &authority);
    }
    return append_segment(out, 0, rest);
}

/* A WHATWG URL parser takes any number of slashes before the host for two. */
static size_t drop_extra_leading_slashes(struct slice path, char *out)
{
    while (slice_starts_with(path, SLICE("///")))
        path = slice_skip(path, 1);
    return append_segment(out, 0, slice_skip(path, 1));
}

/* Each writes a path that is no longer than the one it was given. */
static size_t (*const rewrites[])(struct slice path, char *out) = {
    percent_decode,
    decode_within_segments,
    decode_all_but_delimiters,
    turn_backslashes,
    merge_slashes,
    drop_parameters,
    trim_segments,
    remove_dot_segments,
    drop_authority,
    decode_laxly,
    drop_extra_leading_slashes,
};

/* A server may stop reading at any of these, also at one that only decoding brought out. */
static const char terminators[] = {'?', '#', ';', '\0'};

static int add_reading(struct readings *readings, struct slice path)
{
    for (size_t i = 0; i < readings->count; i++) {
        if (slice_equal(readings->paths[i], path))
            return 0;
    }
    if (readings->count == READINGS_MAX)
        return -E2BIG;

    char *copy = slice_copy(path);
    if (!copy)
        return -ENOMEM;

    readings->paths[readings->count++] = (struct slice){copy, path.size};
    return 0;
}

static int add_rewrites(struct readings *readings, struct slice path, char *scratch)
{
    int err = 0;

    for (size_t i = 0; err == 0 && i < ARRAY_SIZE(rewrites); i++)
        err = add_reading(readings, (struct slice){scratch, rewrites[i](path, scratch)});

    for (size_t i = 0; err == 0 && i < ARRAY_SIZE(terminators); i++) {
        struct slice rest = path;
        struct slice head;

        if (slice_cut(&rest, terminators[i], &head))
            err = add_reading(readings, head);
    }
    return err;
}

int readings_collect(struct slice path, struct readings *readings)
{
    AUTO_FREE char *scratch = malloc(path.size * ESCAPE_SIZE);
    if (!scratch)
        return -ENOMEM;

    int err = add_reading(readings, (struct slice){scratch, normalize(path, scratch)});
    for (size_t i = 0; err == 0 && i < readings->count; i++)
        err = add_rewrites(readings, readings->paths[i], scratch);
    return err;
}

void readings_free(struct readings *readings)
{
    while (readings->count > 0)
        free((char *)readings->paths[--readings->count].data);
}
