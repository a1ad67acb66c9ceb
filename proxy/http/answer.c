#include "proxy/http/answer.h"

#include <stdio.h>
#include <time.h>

#define ANSWER_MAX_FIELDS 6

struct answer {
    struct http_stream stream;
    struct http_head head;
    struct http_field fields[ANSWER_MAX_FIELDS];
    char date[sizeof("Thu, 01 Jan 1970 00:00:00 GMT")];
    char retry_after[sizeof("4294967295")];
    bool head_read;
    struct slice unread;
    char *owned;
    size_t owned_size;
    struct charge charge;
};

static struct http_piece answer_read(struct http_stream *stream, size_t most)
{
    struct answer *answer = (struct answer *)stream;

    if (!answer->head_read) {
        answer->head_read = true;
        return (struct http_piece){.kind = HTTP_HEAD, .head = &answer->head};
    }

    struct slice data = slice_head(answer->unread, most);
    answer->unread = slice_skip(answer->unread, data.size);
    return (struct http_piece){.kind = data.size > 0 ? HTTP_DATA : HTTP_END, .data = data};
}

static size_t answer_room(struct http_stream *stream)
{
    return SIZE_MAX;
}

static void answer_write(struct http_stream *stream, const struct http_piece *piece)
{
}

static int answer_flush(struct http_stream *stream)
{
    return 0;
}

static void answer_close(struct http_stream *stream)
{
    struct answer *answer = (struct answer *)stream;

    charge_set(&answer->charge, 0);
    free(answer->owned);
    free(answer);
}

static void add_field(struct answer *answer, const char *name, const char *value)
{
    answer->fields[answer->head.fields.count++] =
        (struct http_field){slice_of(name), slice_of(value)};
}

struct http_stream *http_answer_borrow(int status, const char *content_type, struct slice body)
{
    static const struct http_stream_type type = {answer_read, answer_room, answer_write,
                                                 answer_flush, answer_close};
    time_t now = time(NULL);
    struct tm parts;

    struct answer *answer = calloc(1, sizeof(*answer));
    if (!answer)
        return NULL;

    answer->stream.type = &type;
    answer->unread = body;
    answer->head = (struct http_head){
        .status = status,
        .phrase = slice_of(http_status_phrase(status)),
        .fields.items = answer->fields,
        .has_body = body.size > 0,
        .length = (int64_t)body.size,
    };

    if (gmtime_r(&now, &parts) &&
        strftime(answer->date, sizeof(answer->date), "%a, %d %b %Y %H:%M:%S GMT", &parts) > 0)
        add_field(answer, "Date", answer->date);
    add_field(answer, "Content-Type", content_type);
    add_field(answer, "Cache-Control", "no-store");
    if (status == HTTP_METHOD_NOT_ALLOWED)
        add_field(answer, "Allow", "GET, HEAD");
    return &answer->stream;
}

struct http_stream *http_answer_take(int status, const char *content_type, struct buffer *body)
{
    struct http_stream *stream =
        body->failed ? NULL : http_answer_borrow(status, content_type, buffer_slice(body));
    struct answer *answer = (struct answer *)stream;

    if (answer) {
        answer->owned_size = body->capacity;
        answer->owned = MOVE(body->data);
    }
    buffer_free(body);
    return stream;
}

struct http_stream *http_answer_charge(struct http_stream *stream, struct share *share)
{
    struct answer *answer = (struct answer *)stream;

    if (answer) {
        answer->charge.share = share;
        charge_set(&answer->charge, answer->owned_size);
    }
    return stream;
}

struct http_stream *http_answer_retry_after(struct http_stream *stream, uint32_t seconds)
{
    struct answer *answer = (struct answer *)stream;

    if (answer && seconds > 0) {
        snprintf(answer->retry_after, sizeof(answer->retry_after), "%u", seconds);
        add_field(answer, "Retry-After", answer->retry_after);
    }
    return stream;
}

struct http_stream *http_answer_grpc(const char *code, struct buffer *message)
{
    struct http_stream *stream =
        message->failed ? NULL : http_answer_borrow(HTTP_OK, "application/grpc", SLICE(""));
    struct answer *answer = (struct answer *)stream;

    if (answer) {
        answer->head.length = HTTP_NO_LENGTH;
        add_field(answer, "grpc-status", code);
        add_field(answer, "grpc-message", buffer_string(message));
        answer->owned = MOVE(message->data);
    }
    buffer_free(message);
    return stream;
}
