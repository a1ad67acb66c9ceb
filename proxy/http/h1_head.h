/* HTTP/1 heads and trailers, from text to the model (RFC 9112). Pure functions. */
#pragma once

#include "proxy/http/head.h"

#define H1_MAX_CONNECTION_OPTIONS 32

struct h1_head {
    struct http_head head;
    bool is_1_0;
    bool chunked;
    bool keep_alive;
    int64_t idle_seconds; /* how long the peer says it keeps an idle connection, or -1 */
};

/*
 * Each takes whole lines, with the empty one that ends them, and returns NULL or what is wrong.
 * The caller provides `fields.items` with room for a field a line. The result points into `text`.
 */
const char *h1_parse_request(char *text, size_t size, struct h1_head *out);
const char *h1_parse_response(struct slice text, bool answers_head, struct h1_head *out);

/* Leaves out the fields that have a meaning only in a head. */
const char *h1_parse_trailers(struct slice text, struct http_fields *out);

/* `line` is without its line end. Extensions are checked and ignored. */
bool h1_parse_chunk_size(struct slice line, uint64_t *size);
