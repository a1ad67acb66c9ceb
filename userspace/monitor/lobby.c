#include "userspace/monitor/lobby.h"

#include "proxy/http/answer.h"
#include "userspace/base/clock.h"
#include "userspace/base/reason.h"
#include "userspace/base/table.h"

/* From a request's head until all of its answer has left. */
#define ANSWER_MS (10 * MILLISECONDS_PER_SECOND)

static const struct proxy_limits waits = {
    .head_ms = 10 * MILLISECONDS_PER_SECOND,
    .client_idle_ms = 120 * MILLISECONDS_PER_SECOND,
    .linger_ms = 2 * MILLISECONDS_PER_SECOND,
};

struct visitor {
    struct lobby *lobby;
    struct wire *wire;
    struct h1_server *http;
    struct http_stream *request; /* the one under way, or NULL */
    struct http_stream *answer;  /* NULL while that waits */
    bool has_written;
    struct visitor *prev;
    struct visitor *next;
};

static void visitor_free(struct visitor *visitor)
{
    if (visitor->http)
        h1_server_free(visitor->http);

    wire_free(visitor->wire);
    DL_DELETE(visitor->lobby->visitors, visitor);
    visitor->lobby->count--;
    free(visitor);
}

static void send_answer(struct visitor *visitor)
{
    struct http_stream *request = visitor->request;

    for (size_t room; !visitor->has_written && (room = request->type->room(request)) > 0;) {
        struct http_piece piece = visitor->answer->type->read(visitor->answer, room);

        request->type->write(request, &piece);
        visitor->has_written = piece.kind == HTTP_END;
    }
}

static void advance(void *context)
{
    struct visitor *visitor = context;
    struct http_stream *request = visitor->request;

    if (visitor->answer)
        send_answer(visitor);

    int err = request->type->flush(request);
    if (visitor->wire->expired)
        wire_abandon(visitor->wire);
    if (!visitor->wire->broken && !(visitor->has_written && err == 0))
        return;

    if (visitor->answer)
        visitor->answer->type->close(visitor->answer);
    visitor->answer = visitor->request = NULL;
    request->type->close(request);
}

void visitor_answer(struct visitor *visitor, int status, const char *type, struct slice body)
{
    struct buffer copy = BUFFER(body.size);

    buffer_append(&copy, body);
    visitor->answer = http_answer_take(status, type, &copy);
    if (!visitor->answer)
        wire_abandon(visitor->wire);
    advance(visitor);
}

void lobby_answer_waiting(struct lobby *lobby, int status, const char *type, struct slice body)
{
    for (struct visitor *visitor = lobby->visitors; visitor; visitor = visitor->next) {
        if (visitor->request && !visitor->answer)
            visitor_answer(visitor, status, type, body);
    }
}

static void route(struct visitor *visitor, const struct http_piece *first)
{
    struct lobby *lobby = visitor->lobby;

    if (first->kind != HTTP_HEAD)
        visitor_answer(visitor,
                       reason_http_status(first->reason)
                           ?: reason_http_status(REASON_MALFORMED_REQUEST),
                       LOBBY_TEXT_TYPE, SLICE("no well-formed request came\n"));
    else if (!slice_equal(first->head->method, SLICE("GET")) &&
             !slice_equal(first->head->method, SLICE("HEAD")))
        visitor_answer(visitor, HTTP_METHOD_NOT_ALLOWED, LOBBY_TEXT_TYPE, SLICE("use GET\n"));
    else
        lobby->on_request(lobby->context, visitor, http_target_path(first->head->target));
}

static void on_request(void *context, struct http_stream *stream, const struct http_piece *first)
{
    struct visitor *visitor = context;

    if (visitor->wire->broken) {
        stream->type->close(stream);
        return;
    }

    DL_DELETE(visitor->lobby->visitors, visitor);
    DL_APPEND(visitor->lobby->visitors, visitor);
    visitor->request = stream;
    visitor->has_written = false;
    stream->waker = (struct waker){advance, visitor};
    wire_set_deadline(visitor->wire, ANSWER_MS);

    /* Reading its end keeps the connection for the next. One with a body is closed instead. */
    if (first->kind == HTTP_HEAD && !first->head->has_body)
        stream->type->read(stream, 0);
    route(visitor, first);
}

static void on_end(void *context)
{
    visitor_free(context);
}

void lobby_admit(struct lobby *lobby, int fd)
{
    if (lobby->count == LOBBY_MAX_VISITORS)
        visitor_free(lobby->visitors);

    struct visitor *visitor = calloc(1, sizeof(*visitor));
    if (!visitor) {
        close(fd);
        return;
    }

    visitor->lobby = lobby;
    DL_APPEND(lobby->visitors, visitor);
    lobby->count++;

    visitor->wire = wire_new(lobby->base, fd, (struct waker){0});
    if (visitor->wire)
        visitor->http = h1_server_new(visitor->wire, &waits,
                                      &(struct http_server_owner){on_request, on_end, visitor});
    if (!visitor->http)
        visitor_free(visitor);
}

void lobby_clear(struct lobby *lobby)
{
    while (lobby->visitors)
        visitor_free(lobby->visitors);
}
