/*
 * A YAML or JSON text as a jansson tree that remembers where each node was written. Every scalar
 * becomes a trimmed string without control characters, and null the empty one: the reader of a key
 * decides what its value means, so 443 and "443" are alike.
 */
#pragma once

#include <jansson.h>

#include "userspace/base/diag.h"
#include "userspace/base/slice.h"

#define DOCUMENT_MAX_DEPTH 32
#define DOCUMENT_MAX_SCALAR 4096

DEFINE_AUTO(json, json_t *, json_decref)

/* Both count from 1, and columns count characters. */
struct place {
    size_t line;
    size_t column;
};

/* How a scalar was written, for the few readers to whom 1 and "1" differ. */
enum scalar_form {
    SCALAR_BARE,
    SCALAR_QUOTED,
    SCALAR_TRIMMED, /* quoted, with blanks at an end */
};

struct node_place;

struct document {
    const char *name;
    struct diag *diag;
    size_t node_limit;
    const char *when_empty; /* the error for a text with nothing in it; NULL for a policy's */
    json_t *root;
    struct node_place *places;

    /* While it is being read: the collections that are open, and a key that awaits its value. */
    json_t *open[DOCUMENT_MAX_DEPTH];
    size_t depth;
    char *key;
    struct place key_place;
};

#define AUTO_DOCUMENT __attribute__((cleanup(document_free)))

/* Fills a document of which only the first four members are set. The bytes are UTF-8 or UTF-16. */
MUST_CHECK int document_parse(struct document *document, struct slice bytes);
void document_free(struct document *document);

struct place document_value_place(const struct document *document, const json_t *node);

enum scalar_form document_scalar_form(const struct document *document, const json_t *node);

/* Where the key of this value is; for an item of a list, the item. */
struct place document_key_place(const struct document *document, const json_t *node);

/* Sets the diag to "NAME:LINE:COLUMN: " and the text, and gives -EINVAL. */
#define document_fail(document, place, ...) \
    (diag_set((document)->diag, __VA_ARGS__), document_locate_error(document, place), -EINVAL)
void document_locate_error(const struct document *document, struct place place);

/* The place that follows `text`, if that starts at `start`. */
struct place place_after(struct place start, struct slice text);
#define PLACE_START ((struct place){1, 1})

/* What each syntax calls, in the order of the text. In a mapping, scalars are keys and values. */
MUST_CHECK int document_add_scalar(struct document *document, struct slice text, bool is_quoted,
                                   struct place place);
MUST_CHECK int document_open(struct document *document, json_type type, struct place place);
void document_close(struct document *document);
