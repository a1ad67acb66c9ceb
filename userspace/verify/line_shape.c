#include "userspace/verify/line_shape.h"

#include "userspace/base/auto.h"

#define EVENT_DEPTH 1
#define METADATA_DEPTH 2

static const char *const identifying_keys[] = {"metadata", "event_code", "correlation_uid",
                                               "log_name", "sequence",   "uid"};

struct scan {
    size_t depth;
    bool in_metadata;
    bool has_seen[ARRAY_SIZE(identifying_keys)];
};

/* Readers undo escapes in keys, and some fold their case. */
static bool is_plain_key(struct slice key)
{
    for (size_t i = 0; i < key.size; i++) {
        char byte = key.data[i];

        if ((byte < 'a' || byte > 'z') && (byte < '0' || byte > '9') && byte != '_')
            return false;
    }
    return true;
}

static bool take_key(struct scan *scan, struct slice key)
{
    if (scan->depth == EVENT_DEPTH)
        scan->in_metadata = slice_equal(key, SLICE("metadata"));
    else if (scan->depth != METADATA_DEPTH || !scan->in_metadata)
        return true;

    for (size_t i = 0; scan->in_metadata && i < ARRAY_SIZE(identifying_keys); i++) {
        if (!slice_equal(key, slice_of(identifying_keys[i])))
            continue;
        if (scan->has_seen[i])
            return false;
        scan->has_seen[i] = true;
    }
    return is_plain_key(key);
}

/* Where the string's closing quote is, or a control character, or the line's end. */
static size_t skip_string(struct slice line, size_t at)
{
    for (bool is_escaped = false; at < line.size && (unsigned char)line.data[at] >= ' '; at++) {
        if (line.data[at] == '"' && !is_escaped)
            break;
        is_escaped = line.data[at] == '\\' && !is_escaped;
    }
    return at;
}

/* Moves `at` from the opening quote to the closing one, or to the line's end. */
static bool take_string(struct scan *scan, struct slice line, size_t *at)
{
    size_t start = *at + 1;

    *at = skip_string(line, start);
    if (*at < line.size && line.data[*at] != '"')
        return false;
    if (*at + 1 >= line.size)
        return true;

    char next = line.data[*at + 1];
    if (next == ':')
        return take_key(scan, (struct slice){line.data + start, *at - start});
    return next == ',' || next == '}' || next == ']';
}

enum line_shape line_shape_of(struct slice line)
{
    struct scan scan = {0};

    if (!slice_starts_with(line, SLICE("{")))
        return LINE_MISSHAPEN;

    for (size_t at = 0; at < line.size; at++) {
        char byte = line.data[at];

        if (byte <= ' ' || byte > '~' || byte == '\\' ||
            (byte == '"' && !take_string(&scan, line, &at)))
            return LINE_MISSHAPEN;

        if (byte == '{' || byte == '[')
            scan.depth++;
        else if ((byte == '}' || byte == ']') && --scan.depth == 0)
            return at + 1 == line.size ? LINE_WHOLE : LINE_MISSHAPEN;
    }
    return LINE_CUT_SHORT;
}
