/*
 * libyaml refuses some real JSON (surrogate escapes, a tab before the first brace) and jansson
 * keeps no positions. So jansson checks the text and decodes its strings, and a walk over the
 * tokens, which are then known to be sound, gives the places.
 */
#include <string.h>

#include "userspace/base/json.h"
#include "userspace/policy/syntax.h"

bool syntax_is_json(struct slice text)
{
    text = slice_trim(text);
    struct slice inside = slice_trim(slice_skip(text, 1));

    /* A slash starts a comment of the kind that editors allow in JSON, and YAML has not. */
    return slice_starts_with(text, SLICE("{")) &&
           (slice_starts_with(inside, SLICE("\"")) || slice_starts_with(inside, SLICE("/")));
}

static int check_syntax(struct document *document, struct slice text)
{
    json_error_t error;
    AUTO(json) json_t *root = json_loadb(text.data, text.size, JSON_ALLOW_NUL, &error);
    if (root)
        return 0;

    struct place place = place_after(PLACE_START, slice_head(text, error.position - 1));
    switch (json_error_code(&error)) {
    case json_error_premature_end_of_input:
        return document_fail(document, place, "the JSON ends too early; is the file half-written?");
    case json_error_stack_overflow:
        /* The walk stops sooner, at the document's own limit, and says so. */
        return 0;
    default:
        break;
    }

    /* What follows "near" is the user's text, which may be a secret. */
    char *excerpt = strstr(error.text, " near ");
    if (excerpt)
        *excerpt = '\0';
    return document_fail(document, place,
                         "invalid JSON: %s; look for a missing or trailing comma, a comment, or "
                         "quotes other than straight double ones",
                         error.text);
}

static size_t token_size(struct slice text)
{
    size_t size = 1;

    if (text.data[0] == '"') {
        while (size < text.size && text.data[size] != '"')
            size += text.data[size] == '\\' ? 2 : 1;
        return size + 1;
    }
    if (strchr("{}[],: \t\n", text.data[0]))
        return size;

    while (size < text.size && !strchr("}], \t\n", text.data[size]))
        size++;
    return size;
}

static int add_string(struct document *document, struct slice token, struct place place)
{
    AUTO(json) json_t *string = NULL;

    string = json_loadb(token.data, token.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (!string)
        return -ENOMEM;

    struct slice text = json_string_slice(string);
    return document_add_scalar(document, text, true, place);
}

static int add_token(struct document *document, struct slice token, struct place place)
{
    switch (token.data[0]) {
    case '{':
        return document_open(document, JSON_OBJECT, place);
    case '[':
        return document_open(document, JSON_ARRAY, place);
    case '}':
    case ']':
        document_close(document);
        return 0;
    case '"':
        return add_string(document, token, place);
    case 'n':
        return document_add_scalar(document, SLICE(""), false, place);
    default:
        return strchr(",: \t\n", token.data[0])
                   ? 0
                   : document_add_scalar(document, token, false, place);
    }
}

int syntax_read_json(struct document *document, struct slice text)
{
    struct place place = PLACE_START;
    int err = check_syntax(document, text);

    while (err == 0 && text.size > 0) {
        struct slice token = slice_head(text, token_size(text));

        err = add_token(document, token, place);
        place = place_after(place, token);
        text = slice_skip(text, token.size);
    }
    return err;
}
