/* An origin's stream, with the lists in its JSON or in its events filtered. */
#include "proxy/inspect/event_stream.h"
#include "proxy/inspect/mcp.h"
#include "proxy/scrub/codings.h"
#include "proxy/scrub/inflater.h"
#include "proxy/tenant.h"

#define PIECE_MAX_SIZE ((size_t)64 * 1024)

enum mode {
    MODE_PASS,
    MODE_JSON,
    MODE_EVENTS,
};

struct filter {
    struct http_stream stream;
    struct http_stream *origin;
    struct tenant *tenant;
    struct destination destination;
    struct charge charge;
    bool wants_events; /* the request was a GET, which must bring nothing else */

    enum mode mode;
    struct http_head head;
    struct inflater *inflater;
    struct buffer coded;
    struct slice uninflated;    /* what is left of `coded` */
    struct event_editor editor; /* in MODE_JSON its `pending` is the body so far */
    struct buffer output;
    size_t given;
    bool has_ended;
    const char *problem;
};

static const char no_memory[] = "the proxy is out of memory";
static const char damaged[] = "its compressed bytes are damaged";

static struct filter *filter_of(struct http_stream *stream)
{
    return (struct filter *)stream;
}

static bool edit(void *context, struct slice text, struct buffer *out)
{
    const struct filter *filter = context;
    const struct egress_entry *entry =
        policy_judge_destination(filter->tenant->policy, &filter->destination).entry;
    const struct rule_list *list = entry_find_list(entry, DIALECT_MCP);

    return list && mcp_filter_listing(list, entry, text, out);
}

static const struct http_head *take_head(struct filter *filter, const struct http_head *head)
{
    bool has_events = slice_equal_nocase(codings_media_type(head), SLICE("text/event-stream"));

    if (head->status < HTTP_OK || head->status >= HTTP_MULTIPLE_CHOICES || !head->has_body ||
        head->length == 0)
        return head;

    int layers = codings_count_layers(head, SLICE("content-encoding"));
    if (layers > 0)
        filter->inflater = inflater_new((size_t)layers);

    if (filter->wants_events && !has_events)
        filter->problem = "MCP answers a GET with an event stream, and this is none";
    else if (layers < 0)
        filter->problem = "it has a coding that was not offered";
    else if (layers > 0 && !filter->inflater)
        filter->problem = no_memory;

    filter->mode = has_events ? MODE_EVENTS : MODE_JSON;
    filter->head = *head;
    codings_strip(&filter->head);
    return &filter->head;
}

static void take_plain(struct filter *filter, struct slice data)
{
    if (filter->mode == MODE_EVENTS)
        event_editor_feed(&filter->editor, data, &filter->output);
    else
        buffer_append(&filter->editor.pending, data);
}

static void take_data(struct filter *filter, struct slice data)
{
    if (!filter->inflater) {
        take_plain(filter, data);
        return;
    }

    buffer_truncate(&filter->coded, 0);
    buffer_append(&filter->coded, data);
    filter->uninflated = buffer_slice(&filter->coded);
}

static void take_end(struct filter *filter)
{
    struct slice body = buffer_slice(&filter->editor.pending);

    filter->has_ended = true;
    if (filter->inflater && inflater_is_midway(filter->inflater))
        filter->problem = damaged;
    else if (filter->mode == MODE_EVENTS)
        event_editor_finish(&filter->editor, &filter->output);
    else if (!edit(filter, body, &filter->output))
        buffer_append(&filter->output, body);
    buffer_free(&filter->editor.pending);
}

/* False if it needs more from the origin. */
static bool inflate_some(struct filter *filter)
{
    struct slice plain;

    if (!filter->inflater || (filter->uninflated.size == 0 && !inflater_is_busy(filter->inflater)))
        return false;

    if (inflater_step(filter->inflater, &filter->uninflated, &plain) < 0)
        filter->problem = damaged;
    else
        take_plain(filter, plain);
    return true;
}

static const char *find_problem(const struct filter *filter)
{
    if (filter->editor.pending.failed)
        return "a message that may hold a list is larger than 8 MiB";
    return filter->output.failed || filter->coded.failed ? no_memory : filter->problem;
}

static struct http_piece next_piece(struct filter *filter, size_t most)
{
    while (!find_problem(filter)) {
        struct slice data =
            slice_head(slice_skip(buffer_slice(&filter->output), filter->given), most);

        filter->given += data.size;
        if (data.size > 0)
            return (struct http_piece){HTTP_DATA, .data = data};

        buffer_free(&filter->output);
        filter->given = 0;
        if (filter->has_ended)
            return (struct http_piece){HTTP_END};
        if (inflate_some(filter))
            continue;

        struct http_piece piece = filter->origin->type->read(filter->origin, most);
        if (piece.kind == HTTP_HEAD)
            piece.head = take_head(filter, piece.head);

        if (filter->mode != MODE_PASS && piece.kind == HTTP_DATA)
            take_data(filter, piece.data);
        else if (filter->mode != MODE_PASS && piece.kind == HTTP_END)
            take_end(filter);
        else if (!filter->problem)
            return piece;
    }
    return (struct http_piece){HTTP_FAILED, .reason = REASON_ORIGIN_FAILED,
                               .detail = find_problem(filter)};
}

static struct http_piece filter_read(struct http_stream *stream, size_t most)
{
    struct filter *filter = filter_of(stream);

    struct http_piece piece = next_piece(filter, most < PIECE_MAX_SIZE ? most : PIECE_MAX_SIZE);
    charge_set(&filter->charge, sizeof(*filter) + filter->editor.pending.capacity +
                                    filter->output.capacity + filter->coded.capacity +
                                    inflater_size(filter->inflater));
    return piece;
}

static size_t filter_room(struct http_stream *stream)
{
    struct http_stream *origin = filter_of(stream)->origin;

    return origin->type->room(origin);
}

static void filter_write(struct http_stream *stream, const struct http_piece *piece)
{
    struct http_stream *origin = filter_of(stream)->origin;
    struct narrowed_request narrowed;

    if (piece->kind != HTTP_HEAD) {
        origin->type->write(origin, piece);
        return;
    }

    int err = codings_narrow(&narrowed, piece->head, false);
    origin->type->write(origin, err < 0 ? piece : &(struct http_piece){HTTP_HEAD, &narrowed.head});
    narrowed_request_release(&narrowed);
}

static int filter_flush(struct http_stream *stream)
{
    struct http_stream *origin = filter_of(stream)->origin;

    return origin->type->flush(origin);
}

static void filter_close(struct http_stream *stream)
{
    struct filter *filter = filter_of(stream);

    filter->origin->is_cut = stream->is_cut;
    filter->origin->type->close(filter->origin);

    if (filter->inflater)
        inflater_free(filter->inflater);
    buffer_free(&filter->coded);
    buffer_free(&filter->editor.pending);
    buffer_free(&filter->output);
    charge_set(&filter->charge, 0);
    free(filter);
}

static void wake_user(void *context)
{
    waker_call(((struct filter *)context)->stream.waker);
}

struct http_stream *mcp_filter(const struct inspection *inspection, struct http_stream *origin,
                               struct tenant *tenant, const struct destination *destination)
{
    static const struct http_stream_type type = {filter_read, filter_room, filter_write,
                                                 filter_flush, filter_close};

    struct filter *filter = malloc(sizeof(*filter));
    if (!filter) {
        origin->type->close(origin);
        return NULL;
    }

    *filter = (struct filter){
        .stream = {.type = &type, .may_decline = origin->may_decline},
        .origin = origin,
        .tenant = tenant,
        .destination = *destination,
        .charge = {&tenant->share},
        .wants_events = buffer_string(&inspection->memo)[0] == MCP_LISTEN,
        .coded = BUFFER(PIECE_MAX_SIZE),
        .editor = {edit, filter, BUFFER(MCP_MAX_FILTERED)},
        .output = BUFFER(2 * MCP_MAX_FILTERED),
    };
    origin->waker = (struct waker){wake_user, filter};
    return &filter->stream;
}
