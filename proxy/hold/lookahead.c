#include "proxy/hold/lookahead.h"

#include <sys/param.h>

#include "proxy/scrub/inflater.h"

#define STEP_SIZE ((size_t)64 * 1024)

/* RFC 1952, section 2.3.1. */
#define GZIP_MAGIC "\x1f\x8b"
#define GZIP_FLAGS_OFFSET 3
#define GZIP_TEXT_FLAGS 0x1c /* FEXTRA, FNAME and FCOMMENT */

static void settle_account(struct lookahead *lookahead)
{
    charge_set(&lookahead->charge, lookahead->body.capacity + lookahead->decoded.capacity +
                                       inflater_size(lookahead->inflater));
}

void lookahead_rest(struct lookahead *lookahead)
{
    if (lookahead->timer)
        event_free(MOVE(lookahead->timer));
    lookahead->is_late = false;
}

void lookahead_release(struct lookahead *lookahead)
{
    lookahead_rest(lookahead);
    buffer_free(&lookahead->body);
    buffer_free(&lookahead->decoded);
    inflater_free(MOVE(lookahead->inflater));
    lookahead->replayed = 0;
    lookahead->inflated = 0;
    lookahead->is_whole = false;
    lookahead->is_inflated = false;
    settle_account(lookahead);
}

static struct http_piece replay_read(struct http_stream *stream, size_t most)
{
    struct lookahead *lookahead = (struct lookahead *)stream;
    struct slice unread = slice_skip(buffer_slice(&lookahead->body), lookahead->replayed);

    if (unread.size > 0) {
        lookahead->replayed += MIN(unread.size, most);
        return (struct http_piece){.kind = HTTP_DATA, .data = slice_head(unread, most)};
    }

    if (lookahead->body.size > 0 && !lookahead->is_kept)
        lookahead_release(lookahead);
    return lookahead->client->type->read(lookahead->client, most);
}

static enum body_coding coding_of(const struct http_fields *fields)
{
    enum body_coding coding = CODING_NONE;

    for (size_t i = 0; i < fields->count; i++) {
        struct slice name = fields->items[i].name;
        struct slice value = fields->items[i].value;

        if (!http_name_reads_as(name, SLICE("content-encoding")) ||
            slice_equal_nocase(value, SLICE("identity")))
            continue;
        if (coding != CODING_NONE || !slice_equal_nocase(name, SLICE("content-encoding")) ||
            !http_name_is_among(value, (const char *const[]){"gzip", "x-gzip", NULL}))
            return CODING_OTHER;
        coding = CODING_GZIP;
    }
    return coding;
}

void lookahead_init(struct lookahead *lookahead, struct http_stream *client,
                    const struct http_head *request, struct share *share)
{
    static const struct http_stream_type type = {.read = replay_read};
    bool has_body = request->has_body && !request->wants_websocket;

    *lookahead = (struct lookahead){
        .replay.type = &type,
        .client = client,
        .charge.share = share,
        .is_whole = !has_body,
        .coding = has_body ? coding_of(&request->fields) : CODING_NONE,
        .decoded = BUFFER(SIZE_MAX),
    };
}

static int give_up(struct lookahead *lookahead, int err, enum reason reason, const char *detail)
{
    lookahead->reason = reason;
    lookahead->detail = detail;
    return err;
}

static void on_late(evutil_socket_t unused, short what, void *context)
{
    struct lookahead *lookahead = context;

    lookahead->is_late = true;
    waker_call(lookahead->client->waker);
}

static int wait_for_more(struct lookahead *lookahead, unsigned patience_ms)
{
    const struct timeval patience = delay_of(patience_ms);

    if (lookahead->is_late)
        return give_up(lookahead, -ETIMEDOUT, REASON_REQUEST_TIMEOUT,
                       "a rule must read the body, and it was not ended");
    if (lookahead->timer)
        return -EAGAIN;

    lookahead->timer = evtimer_new(lookahead->charge.share->commons->base, on_late, lookahead);
    if (!lookahead->timer || evtimer_add(lookahead->timer, &patience) < 0)
        return give_up(lookahead, -ENOMEM, REASON_QUOTA_EXCEEDED, "the proxy is out of memory");
    return -EAGAIN;
}

/* No origin can be asked yet whether it wants the body. */
static void invite_body(struct http_stream *client, const struct http_head *request)
{
    const struct http_head proceed = {
        .status = HTTP_CONTINUE, .phrase = SLICE("Continue"), .length = HTTP_NO_LENGTH};
    struct slice expected = http_fields_find(&request->fields, SLICE("expect"));

    if (slice_equal_nocase(expected, SLICE("100-continue")) && client->type->room(client) > 0) {
        client->type->write(client, &(struct http_piece){HTTP_HEAD, &proceed});
        client->type->flush(client);
    }
}

int lookahead_read(struct lookahead *lookahead, const struct http_head *request, size_t most,
                   unsigned patience_ms)
{
    struct http_stream *client = lookahead->client;
    struct buffer *body = &lookahead->body;
    size_t before = body->size;
    size_t goal = MIN(most, before + STEP_SIZE);

    if (!lookahead->has_begun)
        invite_body(client, request);
    lookahead->has_begun = true;
    body->limit = request->length == HTTP_NO_LENGTH ? most : MIN(most, (size_t)request->length);

    while (body->size < goal && !lookahead->is_whole) {
        struct http_piece piece = client->type->read(client, goal - body->size);
        if (piece.kind == HTTP_WAIT)
            return body->size > before ? 0 : wait_for_more(lookahead, patience_ms);
        if (piece.kind == HTTP_FAILED)
            return give_up(lookahead, -EBADMSG, piece.reason, piece.detail);

        lookahead->is_whole = piece.kind == HTTP_END;
        lookahead->trailers = piece.trailers;
        buffer_append(body, piece.data);
        settle_account(lookahead);
        if (body->failed || share_is_full(lookahead->charge.share))
            return give_up(lookahead, -ENOBUFS, REASON_QUOTA_EXCEEDED, SHARE_FULL_DETAIL);
    }
    return 0;
}

/*
 * Servers differ on what follows a first member, and one that ignores the coding could take raw
 * deflate for text. So this reads one member of gzip, with nothing after it.
 */
static bool inflate_past(struct lookahead *lookahead, size_t most)
{
    struct slice input = slice_skip(buffer_slice(&lookahead->body), lookahead->inflated);

    if (!slice_starts_with(SLICE(GZIP_MAGIC), slice_head(buffer_slice(&lookahead->body), 2)))
        return false;
    if (!lookahead->inflater && !lookahead->is_inflated)
        lookahead->inflater = inflater_new(1);

    while (!lookahead->is_inflated && lookahead->decoded.size <= most) {
        struct slice output;

        if (!lookahead->inflater)
            return false;
        if (input.size == 0 && !inflater_is_busy(lookahead->inflater))
            return !lookahead->is_whole;
        if (inflater_step(lookahead->inflater, &input, &output) < 0)
            return false;

        buffer_append(&lookahead->decoded, output);
        lookahead->inflated = lookahead->body.size - input.size;
        lookahead->is_inflated = !inflater_is_midway(lookahead->inflater);
    }

    if (lookahead->is_inflated)
        inflater_free(MOVE(lookahead->inflater));
    return !lookahead->decoded.failed && !(lookahead->is_inflated && input.size > 0);
}

bool lookahead_decode(struct lookahead *lookahead, size_t most, struct plain_body *plain)
{
    if (lookahead->coding == CODING_GZIP && !inflate_past(lookahead, most))
        lookahead->coding = CODING_OTHER;
    settle_account(lookahead);

    struct slice bytes =
        buffer_slice(lookahead->coding == CODING_GZIP ? &lookahead->decoded : &lookahead->body);
    *plain = (struct plain_body){slice_head(bytes, most), lookahead->is_whole && bytes.size <= most,
                                 bytes.size > most};
    return lookahead->coding != CODING_OTHER;
}

bool lookahead_has_gzip_text(const struct lookahead *lookahead)
{
    return lookahead->coding == CODING_GZIP && lookahead->body.size > GZIP_FLAGS_OFFSET &&
           (lookahead->body.data[GZIP_FLAGS_OFFSET] & GZIP_TEXT_FLAGS) != 0;
}
