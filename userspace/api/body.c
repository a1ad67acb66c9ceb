#include "userspace/api/body.h"

#include <string.h>

#include "userspace/policy/quote.h"
#include "userspace/policy/words.h"

static const char *const shape_phrases[] = {
    [API_TEXT] = "a string that is not empty",
    [API_FLAG] = "true or false",
    [API_INTEGER] = "a whole number",
    [API_TEXT_LIST] = "an array of strings",
    [API_TEXT_MAP] = "an object whose values are strings",
    [API_POLICY] = "an object, or a string of YAML",
};

static bool holds_only_strings(json_t *collection)
{
    const char *key = NULL;
    json_t *item = NULL;
    size_t index = 0;

    json_array_foreach(collection, index, item) {
        if (!json_is_string(item))
            return false;
    }
    json_object_foreach(collection, key, item) {
        if (!json_is_string(item))
            return false;
    }
    return true;
}

static bool has_shape(json_t *value, enum api_shape shape)
{
    switch (shape) {
    case API_TEXT:
        return json_string_length(value) > 0;
    case API_FLAG:
        return json_is_boolean(value);
    case API_INTEGER:
        return json_is_integer(value);
    case API_TEXT_LIST:
        return json_is_array(value) && holds_only_strings(value);
    case API_TEXT_MAP:
        return json_is_object(value) && holds_only_strings(value);
    case API_POLICY:
        return json_is_object(value) || json_string_length(value) > 0;
    }
    return false;
}

static int check_name(const char *name, const struct api_field *fields, struct diag *diag)
{
    const char *names[API_MAX_FIELDS + 1] = {0};

    for (size_t i = 0; i < API_MAX_FIELDS && fields[i].name; i++) {
        if (strcmp(fields[i].name, name) == 0)
            return 0;
        names[i] = fields[i].name;
    }

    const char *nearest = words_nearest(names, name);
    if (nearest)
        return diag_fail(diag, -EINVAL, "unknown field %s; did you mean \"%s\"?", QUOTE(name),
                         nearest);

    diag_set(diag, "unknown field %s; this call takes ", QUOTE(name));
    for (size_t i = 0; names[i]; i++)
        diag_append(diag, "%s%s", i == 0 ? "" : ", ", names[i]);
    return -EINVAL;
}

static int check_fields(json_t *body, const struct api_field *fields, struct diag *diag)
{
    const char *name = NULL;
    json_t *value = NULL;

    json_object_foreach(body, name, value) {
        if (check_name(name, fields, diag) < 0)
            return -EINVAL;
    }

    for (const struct api_field *field = fields; field->name; field++) {
        value = json_object_get(body, field->name);
        if (!value && field->required)
            return diag_fail(diag, -EINVAL, "the body has no `%s`", field->name);
        if (value && !has_shape(value, field->shape))
            return diag_fail(diag, -EINVAL, "`%s` must be %s%s", field->name,
                             shape_phrases[field->shape],
                             field->required ? "" : ", or be left out");
    }
    return 0;
}

static int refuse_syntax(json_error_t *error, struct diag *diag)
{
    enum json_error_code code = json_error_code(error);
    const char *cause = error->text;

    /* What follows "near" is the caller's text, which may be a secret. */
    char *excerpt = strstr(error->text, " near ");
    if (excerpt)
        *excerpt = '\0';

    if (code == json_error_null_character || code == json_error_null_byte_in_key)
        cause = "a string holds a NUL";
    else if (strstr(cause, "\\u") || code == json_error_invalid_utf8)
        cause = "a string is not valid Unicode";
    return diag_fail(diag, -EINVAL, "invalid JSON at line %d, column %d: %s", error->line,
                     error->column, cause);
}

int api_body_parse(struct slice text, const struct api_field *fields, json_t **out,
                   struct diag *diag)
{
    json_error_t error;

    *out = NULL;
    if (text.size == 0)
        return check_fields(NULL, fields, diag);
    if (memchr(text.data, '\0', text.size))
        return diag_fail(diag, -EINVAL, "the body holds a NUL; send JSON in UTF-8");

    *out = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (!*out)
        return refuse_syntax(&error, diag);
    if (!json_is_object(*out))
        return diag_fail(diag, -EINVAL, "the body must be a JSON object");
    return check_fields(*out, fields, diag);
}
