#include "proxy/inspect/json_span.h"

#include <string.h>

#include "userspace/policy/document.h"
#include "userspace/policy/term.h"

/* A byte of ASCII can be written as \u00XX. */
#define ESCAPE_GROWTH 6

static bool is_among(char byte, const char *bytes)
{
    return byte != '\0' && strchr(bytes, byte);
}

/* The offset after the string that opens at `start`. */
static size_t skip_string(struct slice text, size_t start)
{
    size_t at = start + 1;

    while (at < text.size && text.data[at] != '"')
        at += text.data[at] == '\\' ? 2 : 1;
    return at < text.size ? at + 1 : text.size;
}

static size_t measure_value(struct slice text)
{
    size_t depth = 0;
    size_t at = 0;

    if (!is_among(text.data[0], "\"[{")) {
        while (at < text.size && !is_among(text.data[at], ",:]} \t\r\n"))
            at++;
        return at;
    }

    do {
        char byte = text.data[at];

        depth += byte == '[' || byte == '{';
        depth -= byte == ']' || byte == '}';
        at = byte == '"' ? skip_string(text, at) : at + 1;
    } while (depth > 0 && at < text.size);
    return at;
}

struct slice json_span_enter(struct slice value, char opener)
{
    value = slice_trim(value);
    return value.size > 0 && value.data[0] == opener ? slice_skip(value, 1) : SLICE("");
}

struct slice json_span_batch(struct slice value)
{
    struct slice items = json_span_enter(value, '[');

    return items.size > 0 ? items : value;
}

bool json_span_next(struct slice *rest, struct slice *value)
{
    while (rest->size > 0 && is_among(rest->data[0], ",: \t\r\n"))
        *rest = slice_skip(*rest, 1);

    *value = slice_head(*rest, rest->size > 0 ? measure_value(*rest) : 0);
    *rest = slice_skip(*rest, value->size);
    return value->size > 0;
}

bool json_span_next_member(struct slice *rest, struct slice *key, struct slice *value)
{
    return json_span_next(rest, key) && json_span_next(rest, value);
}

json_t *json_span_load_scalar(struct slice value, size_t most)
{
    if (value.size == 0 || value.size > most || !is_among(value.data[0], "\"-0123456789"))
        return NULL;
    return json_loadb(value.data, value.size, JSON_DECODE_ANY, NULL);
}

bool json_span_is(struct slice value, const char *string)
{
    struct slice wanted = slice_of(string);

    if (value.size == wanted.size + 2)
        return value.data[0] == '"' && slice_starts_with(slice_skip(value, 1), wanted);
    if (value.size < wanted.size + 2 || !memchr(value.data, '\\', value.size))
        return false;

    AUTO(json) json_t *decoded = json_span_load_scalar(value, ESCAPE_GROWTH * wanted.size + 2);
    return slice_equal(json_string_slice(decoded), wanted);
}

struct slice json_span_member(struct slice object, const char *name)
{
    struct slice rest = json_span_enter(object, '{');

    for (struct slice key, value; json_span_next_member(&rest, &key, &value);) {
        if (json_span_is(key, name))
            return value;
    }
    return SLICE("");
}

/* A decoded value takes fifty times the memory of the shortest text for it. */
static const char *check_size(struct slice text)
{
    size_t values = 0;
    size_t depth = 0;

    for (size_t at = 0; at < text.size;) {
        char byte = text.data[at];
        bool opens = byte == '[' || byte == '{';

        values += opens || byte == ',';
        depth += opens;
        depth -= depth > 0 && (byte == ']' || byte == '}');
        if (depth > JSON_STRICT_MAX_DEPTH)
            return "its JSON is nested more than 128 deep";
        if (values > JSON_STRICT_MAX_VALUES)
            return "its JSON has more than 100,000 values";
        if (byte == '\0')
            return "it is not valid JSON in UTF-8";
        at = byte == '"' ? skip_string(text, at) : at + 1;
    }
    return NULL;
}

static const char *explain(const json_error_t *error)
{
    switch (json_error_code(error)) {
    case json_error_duplicate_key:
        return "its JSON has one key twice in an object";
    case json_error_null_character:
    case json_error_null_byte_in_key:
        return "its JSON has a NUL in a string";
    case json_error_numeric_overflow:
        return "its JSON has a number that does not fit 64 bits";
    default:
        return "it is not valid JSON in UTF-8";
    }
}

json_t *json_load_strictly(struct slice text, const char **problem)
{
    json_error_t error;

    *problem = check_size(text);
    if (*problem)
        return NULL;

    json_t *value = json_loadb(text.data ?: "", text.size, JSON_REJECT_DUPLICATES, &error);
    if (!value)
        *problem = explain(&error);
    return value;
}

static bool is_listed(const char *key, const char *const *names)
{
    while (*names && strcmp(*names, key) != 0)
        names++;
    return *names;
}

bool json_has_key_variant(const json_t *object, const char *const *names)
{
    const char *key = NULL;
    json_t *value = NULL;

    json_object_foreach((json_t *)object, key, value) {
        for (const char *const *name = names; *name; name++) {
            if (strcmp(*name, key) != 0 && key_reads_as(slice_of(key), *name))
                return true;
        }
    }
    return false;
}

bool json_has_other_key(const json_t *object, const char *const *names)
{
    const char *key = NULL;
    json_t *value = NULL;

    json_object_foreach((json_t *)object, key, value) {
        if (!is_listed(key, names))
            return true;
    }
    return false;
}
