/* The steps from a file's bytes to a document. */
#pragma once

#include "userspace/base/buffer.h"
#include "userspace/policy/document.h"

/* Appends the bytes as valid UTF-8 with LF line ends, no BOM and no other control but tabs. */
MUST_CHECK int encoding_decode(struct document *document, struct slice bytes, struct buffer *out);

/* Does the text start as a JSON object does, and a YAML flow mapping seldom? */
bool syntax_is_json(struct slice text);

MUST_CHECK int syntax_read_json(struct document *document, struct slice text);
MUST_CHECK int syntax_read_yaml(struct document *document, struct slice text);

/* Names a character that a word processor or a web page put in place of a plain one, or NULL. */
const char *typography_problem(struct slice text);
