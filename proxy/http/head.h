/* The head of a request or a response, whichever version of HTTP carried it. */
#pragma once

#include "userspace/base/slice.h"

#define HTTP_MAX_HEAD_SIZE (64 * 1024)
#define HTTP_MAX_TRAILERS_SIZE (16 * 1024)
#define HTTP_MAX_FIELDS 256
#define HTTP_MAX_INTERIM_RESPONSES 100
#define HTTP_VERSION_2 "2"
#define HTTP_NO_LENGTH (-1)

enum http_status {
    HTTP_CONTINUE = 100,
    HTTP_SWITCHING_PROTOCOLS = 101,
    HTTP_OK = 200,
    HTTP_NO_CONTENT = 204,
    HTTP_MULTIPLE_CHOICES = 300,
    HTTP_NOT_MODIFIED = 304,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_MISDIRECTED = 421,
    HTTP_INTERNAL_ERROR = 500,
};

struct http_field {
    struct slice name;
    struct slice value;
};

struct http_fields {
    struct http_field *items;
    size_t count;
};

struct http_head {
    struct slice version; /* "1.0", "1.1" or HTTP_VERSION_2 */

    struct slice method;
    struct slice scheme;    /* empty unless the request named one */
    struct slice authority; /* empty only where the version lets a request name no host */
    struct slice target;    /* the raw path and query, or "*" */
    bool wants_websocket;   /* also of the 101 that grants it */
    bool accepts_trailers;

    int status; /* 0 in a request */
    struct slice phrase;

    /* End-to-end fields only. The host, the framing and the connection's options are not fields. */
    struct http_fields fields;
    bool has_body;
    int64_t length;    /* as declared, even without a body, as for HEAD; or HTTP_NO_LENGTH */
    bool holds_secret; /* whoever copies it wipes the copy */
};

bool http_is_token(struct slice text);
bool http_is_field_value(struct slice text);

/* Ignores case, and takes '_' for '-' as servers that turn fields into variables do. */
bool http_name_reads_as(struct slice name, struct slice other);

/* Likewise, for any of `names`, which end with NULL. */
bool http_name_is_among(struct slice name, const char *const *names);

/* Does the field describe one connection or one framing, and so never pass the proxy? */
bool http_name_is_hop(struct slice name);

/* Does the field name a method that some servers act on instead of the request's own? */
bool http_name_overrides_method(struct slice name);

/* Likewise, a path. */
bool http_name_overrides_path(struct slice name);

/* The value of the first field of that name, or the empty slice. */
struct slice http_fields_find(const struct http_fields *fields, struct slice name);

/*
 * Removes the fields for whose names `unwanted` is true, and keeps the order of the rest. They move
 * past the new count, so another list of the same items still has each field once.
 */
void http_fields_remove(struct http_fields *fields,
                        bool (*unwanted)(struct slice name, const void *context),
                        const void *context);

/* Removes the fields that have a meaning only in a head. */
void http_trailers_clean(struct http_fields *trailers);

/* Takes the next item that is not empty from a comma-separated list. */
bool http_list_next(struct slice *list, struct slice *item);

/* The target without its query. */
struct slice http_target_path(struct slice target);

/* POST, PUT and PATCH, for which HTTP/1 servers insist on a length even when it is 0. */
bool http_method_expects_body(struct slice method);

/* Not empty, and with no space, control character or fragment. */
bool http_target_is_clean(struct slice target);

bool http_parse_status(struct slice digits, int *status);

/* The standard phrase, or an empty one. */
const char *http_status_phrase(int status);

/* A 101 is final: the tunnel's bytes are its body. */
static inline bool http_is_interim(const struct http_head *response)
{
    return response->status < HTTP_OK && response->status != HTTP_SWITCHING_PROTOCOLS;
}

static inline bool http_is_version_2(const struct http_head *head)
{
    return slice_equal(head->version, SLICE(HTTP_VERSION_2));
}
