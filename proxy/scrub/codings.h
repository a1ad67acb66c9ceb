/* Which codings an origin is offered, and how a response that has one is read. */
#pragma once

#include "proxy/http/head.h"
#include "proxy/scrub/body.h"

/* A request that offers only what can be read. It points into the original. */
struct narrowed_request {
    struct http_head head;
    struct buffer values;
};

/* `is_lent` is whether the host has a credential. Release it whatever the result. */
MUST_CHECK int codings_narrow(struct narrowed_request *narrowed, const struct http_head *request,
                              bool is_lent);
void narrowed_request_release(struct narrowed_request *narrowed);

/* For a final response. -ENOTSUP for a coding that cannot be read, -ESPIPE for a part of one. */
MUST_CHECK int codings_choose_body(const struct http_head *response, struct lookout *lookout,
                                   struct scrub_body **body);

/* Removes from a head what is true only of the coded bytes. */
void codings_strip(struct http_head *response);

/* How many codings the fields of that name list, or -ENOTSUP. */
int codings_count_layers(const struct http_head *response, struct slice name);

/* Its Content-Type without parameters. */
struct slice codings_media_type(const struct http_head *response);
