/* A response that the proxy makes itself, as a stream that stands where an origin would. */
#pragma once

#include "proxy/http/stream.h"
#include "proxy/share.h"
#include "userspace/base/buffer.h"

/* Takes the buffer's memory. What is written to the stream is dropped. NULL without memory. */
struct http_stream *http_answer_take(int status, const char *content_type, struct buffer *body);

/* Likewise, for a body that outlives the stream. */
struct http_stream *http_answer_borrow(int status, const char *content_type, struct slice body);

/* Puts the body that an answer took on the share's account until it closes. Gives `stream`. */
struct http_stream *http_answer_charge(struct http_stream *stream, struct share *share);

/* Gives `stream`, an answer or NULL, with a Retry-After unless `seconds` is 0. */
struct http_stream *http_answer_retry_after(struct http_stream *stream, uint32_t seconds);

/* A 200 with no body and two fields of its own, as a gRPC call fails. Takes `message`'s memory. */
struct http_stream *http_answer_grpc(const char *code, struct buffer *message);
