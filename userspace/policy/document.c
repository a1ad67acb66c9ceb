#include "userspace/policy/document.h"

#include "userspace/base/table.h"
#include "userspace/policy/quote.h"
#include "userspace/policy/syntax.h"

/* Two bytes of UTF-16 become at most three of UTF-8. */
#define DECODING_GROWTH 2

struct node_place {
    const void *node;
    struct place key;
    struct place value;
    enum scalar_form form;
    UT_hash_handle hh;
};

int document_parse(struct document *document, struct slice bytes)
{
    AUTO_BUFFER struct buffer decoded = BUFFER(bytes.size * DECODING_GROWTH);

    int err = encoding_decode(document, bytes, &decoded);
    if (err < 0)
        return err;

    struct slice text = buffer_slice(&decoded);
    err =
        syntax_is_json(text) ? syntax_read_json(document, text) : syntax_read_yaml(document, text);
    if (err < 0)
        return err;

    if (!document->root)
        return document_fail(document, PLACE_START, "%s",
                             document->when_empty
                                 ?: "the policy is empty; `version: 1` alone denies everything");
    return 0;
}

void document_free(struct document *document)
{
    struct node_place *place = document->places;

    HASH_CLEAR(hh, document->places);
    while (place) {
        struct node_place *next = place->hh.next;

        free(place);
        place = next;
    }
    json_decref(document->root);
    free(document->key);
}

static const struct node_place *find_place(const struct document *document, const void *node)
{
    static const struct node_place start = {.key = {1, 1}, .value = {1, 1}};
    struct node_place *place = NULL;

    HASH_FIND_PTR(document->places, &node, place);
    return place ? place : &start;
}

struct place document_value_place(const struct document *document, const json_t *node)
{
    return find_place(document, node)->value;
}

struct place document_key_place(const struct document *document, const json_t *node)
{
    return find_place(document, node)->key;
}

enum scalar_form document_scalar_form(const struct document *document, const json_t *node)
{
    return find_place(document, node)->form;
}

void document_locate_error(const struct document *document, struct place place)
{
    diag_prefix(document->diag, "%s:%zu:%zu", document->name, place.line, place.column);
}

struct place place_after(struct place start, struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '\n')
            start = (struct place){start.line + 1, 1};
        else if ((text.data[i] & 0xc0) != 0x80)
            start.column++;
    }
    return start;
}

static json_t *innermost(const struct document *document)
{
    return document->depth > 0 ? document->open[document->depth - 1] : NULL;
}

static bool awaits_key(const struct document *document)
{
    return json_is_object(innermost(document)) && !document->key;
}

/* Takes over the reference to `node`, which may be NULL for lack of memory. */
static int attach(struct document *document, json_t *node, enum scalar_form form,
                  struct place place)
{
    AUTO_FREE char *key = MOVE(document->key);
    json_t *parent = innermost(document);

    if (!node)
        return -ENOMEM;
    if (!parent)
        document->root = node;
    else if ((key ? json_object_set_new(parent, key, node) : json_array_append_new(parent, node)) <
             0)
        return -ENOMEM;

    if (HASH_COUNT(document->places) >= document->node_limit)
        return document_fail(document, place, "more than %zu values; shorten the file",
                             document->node_limit);

    struct node_place *record = malloc(sizeof(*record));
    if (!record)
        return -ENOMEM;

    *record = (struct node_place){node, key ? document->key_place : place, place, form};
    HASH_ADD_PTR(document->places, node, record);
    return 0;
}

static int add_key(struct document *document, struct slice text, struct place place)
{
    document->key = slice_copy(text);
    document->key_place = place;
    if (!document->key)
        return -ENOMEM;

    const json_t *earlier = json_object_get(innermost(document), document->key);
    if (earlier)
        return document_fail(document, place,
                             "duplicate key %s, first given on line %zu; keep one, or start a new "
                             "list item",
                             QUOTE(document->key), document_key_place(document, earlier).line);
    return 0;
}

int document_add_scalar(struct document *document, struct slice text, bool is_quoted,
                        struct place place)
{
    enum scalar_form form = slice_trim(text).size < text.size ? SCALAR_TRIMMED
                            : is_quoted                       ? SCALAR_QUOTED
                                                              : SCALAR_BARE;

    text = slice_trim(text);
    if (text.size > DOCUMENT_MAX_SCALAR)
        return document_fail(document, place, "a value of more than %d bytes; shorten it",
                             DOCUMENT_MAX_SCALAR);

    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];

        if (byte < ' ' || byte == 0x7f)
            return document_fail(document, place,
                                 "the value holds a tab, a line break or another control character "
                                 "(0x%02x); remove it",
                                 byte);
    }

    if (awaits_key(document))
        return add_key(document, text, place);
    return attach(document, json_stringn(text.size ? text.data : "", text.size), form, place);
}

int document_open(struct document *document, json_type type, struct place place)
{
    if (awaits_key(document))
        return document_fail(document, place,
                             "a list or a mapping stands where a key should; quote a value that "
                             "starts with { or [, and fill in any {{ template }}");
    if (document->depth == DOCUMENT_MAX_DEPTH)
        return document_fail(document, place, "nested more than %d levels deep; no key needs that",
                             DOCUMENT_MAX_DEPTH);

    json_t *node = type == JSON_OBJECT ? json_object() : json_array();
    int err = attach(document, node, SCALAR_BARE, place);
    if (err < 0)
        return err;

    document->open[document->depth++] = node;
    return 0;
}

void document_close(struct document *document)
{
    document->depth--;
}
