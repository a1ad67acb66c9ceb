/* The headers that repeat parts of a message, by which a gateway may route it. */
#include <openssl/evp.h>

#include "proxy/inspect/json_span.h"
#include "proxy/inspect/mcp.h"

#define PREFIX SLICE("mcp-")
#define PARAMETER_PREFIX SLICE("mcp-param-")
#define BASE64_OPENING SLICE("=?base64?")
#define BASE64_CLOSING SLICE("?=")
#define NUMBER_MAX_SIZE 32
#define VERSION_KEY "io.modelcontextprotocol/protocolVersion"

/* A value that is not well encoded stays as it is, and so matches nothing that was encoded. */
static struct slice decode(struct slice value, struct buffer *out)
{
    struct slice coded = slice_skip(value, BASE64_OPENING.size);

    if (!slice_starts_with(value, BASE64_OPENING) || !slice_ends_with(coded, BASE64_CLOSING))
        return value;

    coded.size -= BASE64_CLOSING.size;
    char *room = buffer_reserve(out, coded.size);
    int size = room ? EVP_DecodeBlock((unsigned char *)room, (const unsigned char *)coded.data,
                                      (int)coded.size)
                    : -1;
    size -= slice_ends_with(coded, SLICE("=")) + slice_ends_with(coded, SLICE("=="));
    return !room || size < 0 ? value : (struct slice){room, (size_t)size};
}

struct mirrored {
    struct slice text;
    const json_t *number; /* or NULL */
};

static bool says(const struct mirrored *mirrored, const json_t *value)
{
    if (json_is_integer(value) && json_is_integer(mirrored->number))
        return json_equal(value, mirrored->number);
    if (json_is_number(value))
        return json_is_number(mirrored->number) &&
               json_number_value(value) == json_number_value(mirrored->number);
    if (json_is_boolean(value))
        return slice_equal(mirrored->text, json_is_true(value) ? SLICE("true") : SLICE("false"));
    return json_is_string(value) && slice_equal(mirrored->text, json_string_slice(value));
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than JSON_STRICT_MAX_DEPTH. */
static bool says_some(const struct mirrored *mirrored, const json_t *object, long *budget)
{
    const char *key = NULL;
    json_t *value = NULL;

    json_object_foreach((json_t *)object, key, value) {
        if (--*budget < 0)
            return false;
        if (says(mirrored, value) || says_some(mirrored, value, budget))
            return true;
    }
    return false;
}

/* Only the tool's own schema says which argument a header repeats. Most often it has that name. */
static bool parameter_agrees(struct inquiry *inquiry, struct slice name, struct slice text,
                             const json_t *arguments)
{
    AUTO(json) json_t *number = json_span_load_scalar(text, NUMBER_MAX_SIZE);
    const struct mirrored mirrored = {text, number};
    const char *key = NULL;
    json_t *value = NULL;

    json_object_foreach((json_t *)arguments, key, value) {
        inquiry->budget -= (long)(1 + name.size + slice_of(key).size);
        if (inquiry->budget < 0 ||
            (!json_is_object(value) && key_reads_as(name, key) && !says(&mirrored, value)))
            return false;
    }
    return says_some(&mirrored, arguments, &inquiry->budget);
}

static bool name_agrees(struct slice text, const json_t *message)
{
    const json_t *params = json_object_get(message, "params");
    struct slice method = json_string_slice(json_object_get(message, "method"));
    const json_t *name =
        json_object_get(params, slice_starts_with(method, SLICE("resources/")) ? "uri"
                                : slice_starts_with(method, SLICE("tasks/"))   ? "taskId"
                                                                               : "name");

    return json_is_string(name) && slice_equal(text, json_string_slice(name));
}

static const char *check_field(struct inquiry *inquiry, const struct http_field *field,
                               const json_t *message)
{
    AUTO_BUFFER struct buffer decoded = BUFFER(field->value.size);
    const json_t *params = json_object_get(message, "params");
    const json_t *version = json_object_get(json_object_get(params, "_meta"), VERSION_KEY);

    if (http_name_reads_as(field->name, SLICE("mcp-method")) &&
        !slice_equal(field->value, json_string_slice(json_object_get(message, "method"))))
        return "the Mcp-Method header does not match the body";
    if (http_name_reads_as(field->name, SLICE("mcp-name")) &&
        !name_agrees(decode(field->value, &decoded), message))
        return "the Mcp-Name header does not match the body";
    if (version && http_name_reads_as(field->name, SLICE("mcp-protocol-version")) &&
        !slice_equal(field->value, json_string_slice(version)))
        return "the MCP-Protocol-Version header does not match the body";
    if (http_name_reads_as(slice_head(field->name, PARAMETER_PREFIX.size), PARAMETER_PREFIX) &&
        !parameter_agrees(inquiry, slice_skip(field->name, PARAMETER_PREFIX.size),
                          decode(field->value, &decoded), json_object_get(params, "arguments")))
        return "an Mcp-Param header does not match the body";
    return NULL;
}

int mcp_check_mirrors(struct inquiry *inquiry, const json_t *message)
{
    const struct http_fields *fields = &inquiry->head->fields;

    for (size_t i = 0; i < fields->count; i++) {
        if (!http_name_reads_as(slice_head(fields->items[i].name, PREFIX.size), PREFIX))
            continue;

        const char *problem = check_field(inquiry, &fields->items[i], message);
        if (problem)
            return inquiry_ambiguous(inquiry, problem);
    }
    return 0;
}
