/* The head of a request or a response, whichever version of HTTP carried it. */
#pragma once

#include "userspace/base/slice.h"

#define HTTP_MAX_HEAD_SIZE (64 * 1024)
#define HTTP_MAX_FIELDS 256
#define HTTP_NO_LENGTH (-1)

enum http_status {
    HTTP_SWITCHING_PROTOCOLS = 101,
    HTTP_OK = 200,
    HTTP_NO_CONTENT = 204,
    HTTP_MULTIPLE_CHOICES = 300,
    HTTP_NOT_MODIFIED = 304,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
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
    struct slice version; /* "1.1" */

    struct slice method;
    struct slice scheme;    /* empty unless the request named one */
    struct slice authority; /* empty only where the version lets a request name no host */
    struct slice target;    /* the raw path and query, or "*" */
    bool wants_websocket;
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

/* Does the field name a method that some servers act on instead of the request's own? */
bool http_name_overrides_method(struct slice name);

/* Likewise, a path. */
bool http_name_overrides_path(struct slice name);

/* The value of the first field of that name, or the empty slice. */
struct slice http_fields_find(const struct http_fields *fields, struct slice name);

/* Removes the fields for whose names `unwanted` is true, and keeps the order of the rest. */
void http_fields_remove(struct http_fields *fields,
                        bool (*unwanted)(struct slice name, const void *context),
                        const void *context);

/* Takes the next item that is not empty from a comma-separated list. */
bool http_list_next(struct slice *list, struct slice *item);

/* The target without its query. */
struct slice http_target_path(struct slice target);

static inline bool http_is_interim(const struct http_head *response)
{
    return response->status < HTTP_OK;
}
